// Compiled graphs on disk, shared between processes. Nothing that goes wrong with it fails a session.
#pragma once

#include "base/bytes.h"
#include "base/digest.h"
#include "base/log.h"
#include "base/text.h"

namespace hb {

struct Cache {
  Path folder;  // empty when the cache is off
  uint64_t limit_bytes;
  Logger log;

  // Hands the entry to `use`, and returns whether there was one. If it is damaged, or `use` throws Error, it is
  // dropped with one log line.
  bool Read(const Digest& key, const std::function<void(ByteReader&)>& use) const;
  // `label` is for `hexbridge cache list`. The entries that were used longest ago make room.
  void Write(const Digest& key, std::string_view label, const std::function<void(ByteWriter&)>& fill) const;
};

}  // namespace hb
