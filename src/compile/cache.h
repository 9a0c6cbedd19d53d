// The disk cache of compiled graphs, tunings, late refusals and checks, which processes share. Nothing that goes wrong
// with it fails a session.
#pragma once

#include "base/bytes.h"
#include "base/digest.h"
#include "base/log.h"
#include "base/text.h"

namespace hb {

// How the names of entries end: those that come of compiling, and those that come of comparing runs with the CPU.
inline constexpr std::string_view kCompiledSuffix = ".hbcache", kChecksSuffix = ".hbchecks";

struct Cache {
  Path folder;  // empty when the cache is off
  uint64_t limit_bytes;
  Logger log;
  std::string model_name = {};  // starts the label of each entry
  std::string_view suffix = kCompiledSuffix;

  // Hands the entry to `use`, and returns whether there was one. If it is damaged, or `use` throws Error, it is
  // dropped with one log line. An error that tells only of the backend's state, such as a full NPU, passes through.
  bool Read(const Digest& key, const std::function<void(ByteReader&)>& use) const;
  // `label` is for `hexbridge cache list`. The entries that were used longest ago make room.
  void Write(const Digest& key, std::string_view label, const std::function<void(ByteWriter&)>& fill) const;
  // Where the entry is or would be; empty when the cache is off.
  Path FileOf(const Digest& key) const;
};

// A file of ours in a cache folder.
struct CachedFile {
  Path path;
  std::string_view
      kind;  // "graph", "checks", "kernel" (of the OpenCL backend) or "partial" (of a writer that was killed)
  uint64_t bytes;
  std::filesystem::file_time_type used;
};
// The latest first. Whatever else the folder holds is passed over, and so is a file that is still being written.
std::vector<CachedFile> ListCache(const Path& folder);
// What a graph's entry holds. Throws Error if it is damaged.
std::string ReadCacheLabel(const Path& entry);

}  // namespace hb
