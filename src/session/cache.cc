#include "session/cache.h"

#include <algorithm>

#include "base/envelope.h"
#include "base/files.h"

namespace hb {
namespace {

namespace fs = std::filesystem;

constexpr Format kEntryFormat{"HBCACHE_", 1};
constexpr std::string_view kEntrySuffix = ".hbcache";

// Other processes work in the folder too, so any file may vanish meanwhile.
void Evict(const Path& folder, uint64_t limit) {
  std::vector<std::tuple<fs::file_time_type, uint64_t, Path>> entries;
  uint64_t total = 0;
  std::error_code gone;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, gone)) {
    const uint64_t size = file.file_size(gone);
    const fs::file_time_type used = gone ? fs::file_time_type() : file.last_write_time(gone);
    if (gone) continue;
    if (file.path().extension() == kEntrySuffix) total += std::get<1>(entries.emplace_back(used, size, file.path()));
    const bool is_partial =
        file.path().extension() == kPartialSuffix && TextOf(file.path().stem()).starts_with("hexbridge-");
    if (is_partial && fs::file_time_type::clock::now() - used > std::chrono::minutes(10)) fs::remove(file.path(), gone);
  }
  std::sort(entries.begin(), entries.end());
  for (const auto& [used, size, path] : entries) {
    if (total <= limit) break;
    fs::remove(path, gone);
    total -= size;
  }
}

}  // namespace

bool Cache::Read(const Digest& key, const std::function<void(ByteReader&)>& use) const {
  const Path path = folder / (key.Hex() + std::string(kEntrySuffix));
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
    log.Warn("The cache entry {} is damaged or stale, and is rebuilt: {}", TextOf(path), error.what());
    fs::remove(path, ignored);
    return false;
  }
}

void Cache::Write(const Digest& key, std::string_view label, const std::function<void(ByteWriter&)>& fill) const {
  if (folder.empty()) return;
  ByteWriter out = BeginEnvelope(kEntryFormat);
  out.PutText(label);
  out.Put(key);
  fill(out);
  const std::string bytes = SealEnvelope(std::move(out));
  try {
    if (bytes.size() > limit_bytes) Fail("its {} exceed cache_limit_mb", HumanBytes(bytes.size()));
    MakePrivateFolder(folder);
    Evict(folder, limit_bytes - bytes.size());
    WriteFileAtomically(folder / (key.Hex() + std::string(kEntrySuffix)), bytes);
  } catch (const std::runtime_error& error) {
    log.Warn("The compiled graph is not cached, so the next session compiles it again: {}. cache_dir moves the cache.",
             error.what());
  }
}

}  // namespace hb
