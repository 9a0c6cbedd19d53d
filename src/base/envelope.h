// The frame around each binary format of ours: 8 bytes of magic, a 64-bit version, the payload, and a digest of all.
#pragma once

#include "base/bytes.h"

namespace hb {

struct Format {
  std::string_view magic;
  uint64_t version;  // the newest; older ones are read too
};

// A writer that holds the header, for the payload to follow.
ByteWriter BeginEnvelope(const Format& format);
std::string SealEnvelope(ByteWriter writer);
// A reader at the payload. Throws InvalidBinary with the cause.
ByteReader OpenEnvelope(const Format& format, const Blob& bytes);

}  // namespace hb
