#include "compile/cache.h"

#include <algorithm>

#include "base/envelope.h"
#include "base/files.h"
#include "qnn/client/status.h"

namespace hb {
namespace {

namespace fs = std::filesystem;

constexpr Format kEntryFormat{"HBCACHE_", 1};

// Empty for a file that is not ours.
std::string_view KindOf(const Path& path, fs::file_time_type written) {
  const std::string stem = TextOf(path.stem());
  if (path.extension() == kCompiledSuffix) return "graph";
  if (path.extension() == kChecksSuffix) return "checks";
  const bool is_digest =
      stem.size() == 2 * sizeof(Digest) && stem.find_first_not_of("0123456789abcdef") == std::string::npos;
  if (path.extension() == ".kernel" && is_digest) return "kernel";
  const bool is_stale = fs::file_time_type::clock::now() - written > std::chrono::minutes(10);
  return path.extension() == kPartialSuffix && stem.starts_with("hexbridge-") && is_stale ? "partial" : "";
}

void Evict(const Path& folder, uint64_t limit) {
  uint64_t total = 0;
  std::error_code gone;
  for (const CachedFile& file : ListCache(folder)) {
    const bool is_entry = file.kind == "graph" || file.kind == "checks";
    if (is_entry) total += file.bytes;
    if (file.kind == "partial" || (is_entry && total > limit)) fs::remove(file.path, gone);
  }
}

}  // namespace

// Other processes work in the folder too, so any file may vanish meanwhile.
std::vector<CachedFile> ListCache(const Path& folder) {
  std::vector<CachedFile> files;
  std::error_code gone;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, gone)) {
    if (file.is_symlink(gone)) continue;
    const uint64_t size = file.file_size(gone);
    const fs::file_time_type used = gone ? fs::file_time_type() : file.last_write_time(gone);
    if (const std::string_view kind = gone ? "" : KindOf(file.path(), used); !kind.empty())
      files.push_back({file.path(), kind, size, used});
  }
  std::sort(files.begin(), files.end(), [](const CachedFile& a, const CachedFile& b) { return a.used > b.used; });
  return files;
}

std::string ReadCacheLabel(const Path& entry) { return OpenEnvelope(kEntryFormat, ReadFile(entry)).GetText(); }

Path Cache::FileOf(const Digest& key) const {
  return folder.empty() ? Path() : folder / (key.Hex() + std::string(suffix));
}

bool Cache::Read(const Digest& key, const std::function<void(ByteReader&)>& use) const {
  const Path path = FileOf(key);
  std::error_code ignored;
  if (folder.empty() || !fs::exists(path, ignored)) return false;
  try {
    ByteReader in = OpenEnvelope(kEntryFormat, ReadFile(path));
    in.GetText();
    if (in.Get<Digest>() != key) Fail<InvalidBinary>("it belongs to another graph");
    use(in);
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return true;
  } catch (const Error& error) {
    if (const auto* refusal = dynamic_cast<const qnn::BackendError*>(&error); refusal && refusal->is_passing()) throw;
    log.Warn("The cache entry {} is damaged or stale, and is rebuilt: {}", TextOf(path), error.what());
    if (fs::is_regular_file(fs::symlink_status(path, ignored))) fs::remove(path, ignored);
    return false;
  }
}

void Cache::Write(const Digest& key, std::string_view label, const std::function<void(ByteWriter&)>& fill) const {
  if (folder.empty()) return;
  ByteWriter out = BeginEnvelope(kEntryFormat);
  out.PutText(model_name.empty() ? std::string(label) : fmt::format("{}: {}", model_name, label));
  out.Put(key);
  fill(out);
  const std::string bytes = SealEnvelope(std::move(out));
  try {
    if (bytes.size() > limit_bytes) Fail("its {} exceed cache_limit_mb", HumanBytes(bytes.size()));
    MakePrivateFolder(folder);
    Evict(folder, limit_bytes - bytes.size());
    WriteFileAtomically(FileOf(key), bytes);
  } catch (const std::runtime_error& error) {
    log.Warn("The compiled graph is not cached, so the next session compiles it again: {}. cache_dir moves the cache.",
             error.what());
  }
}

}  // namespace hb
