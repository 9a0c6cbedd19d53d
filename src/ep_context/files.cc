#include "ep_context/files.h"

#include <algorithm>
#include <fstream>

#include "base/bytes.h"
#include "base/digest.h"
#include "base/error.h"

namespace hb {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

bool LiesInside(const Path& path, const Path& folder) {
  const Path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// In the Hugging Face cache, each file of <cache>/<repository>/snapshots/<revision> is a link into <repository>/blobs,
// and may lead on into <cache>/blobs.
std::vector<Path> HubBlobFolders(Path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const Path repository = folder.parent_path();
    if (folder.filename() == "snapshots" && TextOf(repository.filename()).find("--") != std::string::npos) {
      return {repository / "blobs", repository.parent_path() / "blobs"};
    }
  }
  return {};
}

std::string FirstBytes(const Path& file, size_t count) {
  std::string bytes(count, '\0');
  std::ifstream in(file, std::ios::binary);
  bytes.resize(in.read(bytes.data(), static_cast<std::streamsize>(count)).gcount());
  return bytes;
}

// We link no protobuf parser, so a model is known by its first bytes: the tag of ir_version, or the ORT format's mark.
bool LooksLikeModel(const Path& file) {
  const std::string head = FirstBytes(file, 8);
  return head.starts_with('\x08') || head.ends_with("ORTM");
}

// How a model stores a binary's name: after its length, as a protobuf varint in ep_cache_context, as 32 bits in the
// ORT format, or as 64 bits in our notes. The length tells "a_qnn.bin" from the end of "data_qnn.bin".
std::vector<std::string> StoredForms(const std::string& name) {
  std::string varint(1, static_cast<char>(name.size() < 128 ? name.size() : name.size() % 128 + 128));
  if (name.size() >= 128) varint += static_cast<char>(name.size() / 128);
  ByteWriter ort_format, notes;
  ort_format.Put(static_cast<uint32_t>(name.size()));
  notes.PutText(name);
  return {varint + name, ort_format.bytes + name, notes.bytes};
}

// Reads in pieces, since a model may take gigabytes.
bool FileHoldsAny(const Path& file, const std::vector<std::string>& texts) {
  constexpr size_t kPiece = 1 << 20, kOverlap = 2048;
  std::ifstream in(file, std::ios::binary);
  std::string segment(kPiece, '\0'), window;
  while (const size_t size = in.read(segment.data(), kPiece).gcount()) {
    window.erase(0, window.size() - std::min(window.size(), kOverlap)).append(segment, 0, size);
    if (std::ranges::any_of(texts, [&](const std::string& text) { return window.find(text) != std::string::npos; })) {
      return true;
    }
  }
  return false;
}

bool IsContextFile(const Path& file) {
  // Qualcomm's binaries start with the version of their container, as big-endian numbers.
  constexpr std::string_view kOurs = "HBCONTXT", kQualcomms = "\0\0\0\2\0\0\0"sv;
  constexpr size_t kDigits = 2 * sizeof(Digest);
  const std::string head = FirstBytes(file, 2 * kDigits);
  if (file.extension() == kChecksumSuffix) {
    return Trim(head).size() == kDigits && head.find_first_not_of("0123456789abcdef") >= kDigits;
  }
  return head.starts_with(kOurs) || head.starts_with(kQualcomms);
}

}  // namespace

Path ResolveContextFile(const Path& model, std::string_view name) {
  if (model.empty()) {
    Fail<InvalidBinary>("the model was loaded from bytes, so set ep.context_file_path to say where its binary lies");
  }
  std::error_code error;
  const Path folder = fs::weakly_canonical(fs::absolute(model).parent_path(), error);
  const Path named = folder / PathOf(name);
  Path path = fs::weakly_canonical(named, error);
  if (error || name.empty() || name.find('\0') != std::string_view::npos) {
    Fail<InvalidBinary>("it is not a file's name");
  }
  std::vector<Path> allowed = {folder};
  if (std::ranges::none_of(PathOf(name), [](const Path& part) { return part == ".."; })) {
    // ONNX Runtime allows external data the same: if the model is a link, its files may be links to beside its target.
    allowed.push_back(fs::weakly_canonical(model, error).parent_path());
    for (Path& blobs : HubBlobFolders(folder)) allowed.push_back(std::move(blobs));
  }
  const auto holds_it = [&](const Path& place) { return LiesInside(path, place); };
  if (PathOf(name).has_root_path() || std::ranges::none_of(allowed, holds_it)) {
    Fail<InvalidBinary>("its path must be relative and stay inside the model's folder, but it leads to {}",
                        TextOf(path));
  }
  return path;
}

std::vector<Path> ModelsUsing(const Path& binary) {
  const std::vector<std::string> forms = StoredForms(TextOf(binary.filename()));
  std::vector<Path> models;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(binary.parent_path(), unreadable)) {
    if (entry.is_regular_file(unreadable) && LooksLikeModel(entry.path()) && FileHoldsAny(entry.path(), forms)) {
      models.push_back(entry.path());
    }
  }
  return models;
}

std::string WhyTaken(const Path& file, const std::vector<Path>& replaced_models) {
  std::error_code absent;
  const fs::file_status status = fs::symlink_status(file, absent);
  if (!fs::exists(status)) return "";
  if (!fs::is_regular_file(status)) return fmt::format("{} is not a regular file", TextOf(file));
  bool is_of_replaced_model = false;
  for (const Path& model : ModelsUsing(file)) {
    // A hard link to a replaced model is rewritten with it, and a symbolic link follows it.
    is_of_replaced_model =
        std::ranges::any_of(replaced_models, [&](const Path& one) { return fs::equivalent(one, model, absent); });
    if (!is_of_replaced_model) return fmt::format("{} belongs to {}", TextOf(file), TextOf(model.filename()));
  }
  if (is_of_replaced_model || fs::is_empty(file, absent) || IsContextFile(file)) return "";
  return fmt::format("{} exists and is another kind of file", TextOf(file));
}

}  // namespace hb
