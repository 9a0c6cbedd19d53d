// `hexbridge-tool cache list|clear`: shows or empties the cache of compiled graphs and OpenCL kernels.
#include "compile/cache.h"
#include "tool/command.h"

namespace hb::tool {
namespace {

std::string LabelOf(const CachedFile& file) {
  if (file.kind != "graph" && file.kind != "checks")
    return file.kind == "kernel" ? "an OpenCL kernel" : "left by a writer that was killed";
  try {
    return ReadCacheLabel(file.path);
  } catch (const Error& error) {
    return fmt::format("damaged: {}", error.what());
  }
}

Json JsonOfFile(const CachedFile& file) {
  const auto idle = std::filesystem::file_time_type::clock::now() - file.used;
  return {{"file", TextOf(file.path.filename())},
          {"kind", file.kind},
          {"bytes", file.bytes},
          {"unused_s", std::chrono::duration_cast<std::chrono::seconds>(idle).count()},
          {"label", LabelOf(file)}};
}

void ExpectReadable(const Path& folder) {
  std::error_code error;
  const std::filesystem::directory_iterator files(folder, error);
  // Windows can report a file in the folder's place as a missing folder.
  std::error_code unreadable;
  if (error && (error != std::errc::no_such_file_or_directory || std::filesystem::exists(folder, unreadable)))
    Fail<InvalidArgument>("the cache folder {} cannot be read: {}", TextOf(folder), error.message());
}

}  // namespace

int CacheCommand(Words words) {
  const std::string_view action = words.empty() ? "" : words[0];
  if (action != "list" && action != "clear") Fail<InvalidArgument>("cache takes list or clear");
  auto flags = ParseFlags(words.subspan(1), {"--cache-dir"});
  Options options{};
  options.cache_dir = flags["--cache-dir"];
  const Path folder = CacheFolder(options);
  if (!folder.empty()) ExpectReadable(folder);

  Json entries = Json::array();
  uint64_t total = 0;
  for (const CachedFile& file : ListCache(folder)) {
    entries.push_back(JsonOfFile(file));
    total += file.bytes;
    std::error_code error;
    if (action == "clear") std::filesystem::remove(file.path, error);
    if (error) Fail("cannot remove {}: {}", TextOf(file.path), error.message());
  }
  if (flags.contains("--json")) {
    const Json place = folder.empty() ? Json() : Json(TextOf(folder));
    fmt::print("{}\n", JsonText({{"folder", place}, {"bytes", total}, {"entries", entries}}));
  } else if (folder.empty()) {
    fmt::print("The cache is off.\n");
  } else {
    for (const Json& entry : entries) fmt::print("{:>10}  {}\n", HumanBytes(entry["bytes"]), JsonText(entry["label"]));
    fmt::print("{} {} files, {}, in {}\n", action == "clear" ? "Removed" : "Found", entries.size(), HumanBytes(total),
               TextOf(folder));
  }
  return 0;
}

}  // namespace hb::tool
