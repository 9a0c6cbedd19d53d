#include "qnn/client/locate.h"

#include <algorithm>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/files.h"
#include "base/library.h"
#include "base/npu_driver.h"
#include "base/paths.h"
#include "base/system.h"

namespace hb::qnn {
namespace {

bool Exists(const Path& path) {
  std::error_code unreadable;
  return std::filesystem::exists(path, unreadable);
}

std::string ThisPlatform() { return PlatformOfFile(FileHolding(reinterpret_cast<const void*>(&ThisPlatform))); }

// An ARM64X library serves both ARM64 and x64 processes, but only on an Arm PC.
bool FitsThisProcess(const std::string& platform) {
  if (platform == "Windows ARM64X") return IsX64OnArm() || ThisPlatform() == "Windows ARM64";
  return platform == ThisPlatform();
}

// In Python, the literal "C:\bin\tools" holds control characters where its author meant backslashes. This throws an
// error that shows the path as it was typed.
void RejectControlCharacters(std::string_view name) {
  constexpr std::string_view kControls = "\a\b\t\n\v\f\r", kLetters = "abtnvfr";
  if (std::none_of(name.begin(), name.end(), [](unsigned char letter) { return letter < ' '; })) return;
  std::string typed;
  for (const char letter : name) {
    const size_t place = kControls.find(letter);
    typed += place != std::string_view::npos            ? fmt::format("\\{}", kLetters[place])
             : static_cast<unsigned char>(letter) < ' ' ? fmt::format("\\{:o}", letter)
                                                        : std::string(1, letter);
  }
  Fail(
      "The path '{0}' holds control characters: its backslashes were read as escapes. Write it as a raw string, "
      "r\"{0}\", or with forward slashes.",
      typed);
}

}  // namespace

std::string LibraryStem(std::string_view name) {
  name = name.substr(name.find_last_of("/\\") + 1);
  for (const std::string_view ending : {".so", ".dll", ".dylib"}) {
    if (Lowercase(name).ends_with(ending)) name.remove_suffix(ending.size());
  }
  if (Lowercase(name).starts_with("lib")) name.remove_prefix(3);
  for (const std::string_view known : {"QnnHtp", "QnnCpu", "QnnGpu", "QnnSaver", "HexbridgeCpu", "HexbridgeGpu"}) {
    if (Lowercase(name) == Lowercase(known)) return std::string(known);
  }
  return std::string(name);
}

Path LibrariesOfWheel(const Path& package, bool is_x64_on_arm) {
  const Path inner = package / "libs" / (is_x64_on_arm ? "arm64ec" : "amd64");
  return Exists(inner) ? inner : package;
}

std::optional<Path> NamedQualcommFolder() {
  // The Python package sets the variable to the folder of Qualcomm's wheel, unless the user has set it.
  const std::optional<std::string> folder = GetVariable("HEXBRIDGE_QNN_DIR");
  return folder ? std::optional(LibrariesOfWheel(ExpandHome(*folder), IsX64OnArm())) : std::nullopt;
}

Path NeighboringQualcommFolder() {
  return LibrariesOfWheel(OwnFolder().parent_path() / "onnxruntime_qnn", IsX64OnArm());
}

std::vector<Path> SearchFolders() {
  std::vector<Path> folders;
  if (const auto folder = NamedQualcommFolder()) folders.push_back(*folder);
  folders.push_back(OwnFolder());
  if (const Path neighbor = NeighboringQualcommFolder(); neighbor != folders[0]) folders.push_back(neighbor);
  for (Path& folder : LibrarySearchPath()) folders.push_back(std::move(folder));
  return folders;
}

Path FindLibrary(std::string_view name) {
  RejectControlCharacters(name);
  const Path path = ExpandHome(name);
  Path native = PathOf(LibraryFileName(LibraryStem(name)));
  if (name.find_first_of("/\\") != std::string_view::npos) {
    if (Exists(path)) return std::filesystem::absolute(path).lexically_normal();
    const Path other = path.parent_path() / native;
    Fail("The backend library {} does not exist. {}", name,
         path.has_parent_path() && Exists(other)
             ? fmt::format("This platform's name for it is {}.", TextOf(other))
             : fmt::format("Mend backend_path, or give just '{}' to have it searched for.", TextOf(native)));
  }
  for (const Path& folder : SearchFolders()) {
    if (Exists(folder / native)) return std::filesystem::absolute(folder / native).lexically_normal();
  }
  return native;
}

std::string PlatformOfFile(const Path& file) {
  char head[4096] = {};
  std::ifstream(file, std::ios::binary).read(head, sizeof head);
  const auto word = [&](size_t place) {
    uint16_t value = 0;
    if (place + 2 <= sizeof head) std::memcpy(&value, head + place, 2);
    return value;
  };
  const bool is_elf = std::memcmp(head, "\177ELF", 4) == 0;
  if (!is_elf && (std::memcmp(head, "MZ", 2) != 0 || word(word(60)) != 'P' + ('E' << 8))) return "";
  const uint16_t machine = word(is_elf ? 18 : word(60) + 4);
  constexpr std::pair<uint16_t, std::string_view> kMachines[] = {
      {3, "x86"},     {40, "32-bit Arm"}, {62, "x86-64"},    {164, "Hexagon"},   {183, "AArch64 (Arm64)"},
      {0x14C, "x86"}, {0x8664, "x64"},    {0xAA64, "ARM64"}, {0xA641, "ARM64EC"}};
  std::string name = fmt::format("machine {:#x}", machine);
  for (const auto& [number, text] : kMachines) name = number == machine ? text : name;
  // An ARM64X library claims to be ARM64, and this section holds the table by which x64 code calls into it.
  if (machine == 0xAA64 && std::string_view(head, sizeof head).find(".a64xrm") != std::string_view::npos)
    name = "ARM64X";
  return (is_elf ? "Linux " : "Windows ") + name;
}

std::string ExplainLoadFailure(const Path& library, std::string_view loader_message) {
  const std::string name = TextOf(library);
  const std::string emulated =
      IsX64OnArm() ? " This is x64 code on an Arm PC, which reaches the NPU through the libraries in libs/arm64ec of "
                     "Qualcomm's x64 wheel."
                   : "";
  if (!library.has_parent_path()) {
    std::vector<std::string> places;
    for (const Path& folder : SearchFolders()) places.push_back(TextOf(folder));
    return fmt::format(
        "The backend library {} was not found. Searched: {}, and the system's folders ({}). Qualcomm's libraries come "
        "with `pip install onnxruntime-qnn`; or set backend_path or HEXBRIDGE_QNN_DIR to where they are.{}",
        name, Enumerate(places, SIZE_MAX), loader_message, emulated);
  }
  const std::string platform = PlatformOfFile(library);
  if (platform.empty()) return fmt::format("{} is not a shared library ({}). Mend backend_path.", name, loader_message);
  if (!FitsThisProcess(platform)) {
    return fmt::format("{} is built for {}, but this process is {}. Use the build for this architecture and system.{}",
                       name, platform, ThisPlatform(), emulated);
  }
  return fmt::format(
      "{} exists but did not load, most likely for a missing dependency: {}. Load Qualcomm's libraries where they were "
      "installed, since a copy or a link loses the libraries beside them.",
      name, loader_message);
}

bool IsEmulatorLibrary(const Path& htp_library) {
  const std::string platform = PlatformOfFile(htp_library);
  return platform.ends_with("x86-64") || platform.ends_with("x64");
}

std::string SdkOfFile(const Path& file) {
  constexpr std::string_view kStamp = "AISW_VERSION: ";
  Blob bytes;
  try {
    bytes = ReadFile(file);
  } catch (const Error&) {
    return "";
  }
  const size_t place = bytes.view().find(kStamp);
  const std::string_view rest = place == std::string_view::npos ? "" : bytes.view().substr(place + kStamp.size(), 16);
  return std::string(rest.substr(0, rest.find_first_not_of("0123456789.")));
}

std::vector<std::string> CompanionProblems(const Path& htp_library, int arch) {
  const Path folder = htp_library.parent_path();
  std::vector<std::string> problems;
  const std::string sdk = SdkOfFile(htp_library);
  const auto expect_same_sdk = [&](const Path& file) {
    const std::string other = SdkOfFile(file);
    if (sdk.empty() || other.empty() || other == sdk) return;
    problems.push_back(fmt::format("SDK versions are mixed: {} is from {}, but {} is from {}. Take all from one SDK.",
                                   TextOf(file), other, TextOf(htp_library.filename()), sdk));
  };
  const auto expect = [&](const std::string& file, std::string_view purpose) {
    expect_same_sdk(folder / file);
    if (!Exists(folder / file))
      problems.push_back(
          fmt::format("{} is missing from {}: {}. Take it from the same release of Qualcomm's libraries.", file,
                      TextOf(folder), purpose));
  };
  expect(LibraryFileName("QnnSystem"), "it reads context binaries");
  if (IsEmulatorLibrary(htp_library)) return problems;
  expect(LibraryFileName("QnnHtpPrepare"), "it compiles graphs");
  if (arch == 0) return problems;
  const bool is_windows = PlatformOfFile(htp_library).starts_with("Windows");
  const std::string skel = fmt::format("libQnnHtpV{}Skel.so", arch);
  expect(fmt::format(fmt::runtime(is_windows ? "QnnHtpV{}Stub.dll" : "libQnnHtpV{}Stub.so"), arch),
         "it reaches the NPU");
  if (is_windows && arch >= 73) expect(fmt::format("libqnnhtpv{}.cat", arch), "it signs the Skel library");
  const auto variable = GetVariable(SkelPathVariable());
  const std::vector<std::string> folders = Split(variable.value_or(""), ';');
  const auto holder = std::ranges::find_if(folders, [&](auto& place) { return Exists(PathOf(place) / skel); });
  if (holder != folders.end()) {
    expect_same_sdk(PathOf(*holder) / skel);
  } else if (!variable || Exists(folder / skel)) {
    // The backend's folder is added to the variable as the backend loads.
    expect(skel, "it is the code that runs on the NPU");
  } else {
    const bool has_colons = variable->find(":/") != std::string::npos && !is_windows;
    problems.push_back(fmt::format("No folder of {}={} holds {}, nor does {}. Put it into one of them.{}",
                                   SkelPathVariable(), *variable, skel, TextOf(folder),
                                   has_colons ? " Its separator is a semicolon on every system, not a colon." : ""));
  }
  return problems;
}

}  // namespace hb::qnn
