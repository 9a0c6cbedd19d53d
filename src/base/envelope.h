// The frame around each of our binary formats: 8 bytes of magic, a 64-bit version, the payload, and a digest of all
// three.
#pragma once

#include "base/bytes.h"

namespace hb {

struct Format {
  std::string_view magic;
  uint64_t version;  // the version that is written; older ones are read too
};

// Returns a writer that already holds the header. The caller appends the payload.
ByteWriter BeginEnvelope(const Format& format);
// Appends the digest, and returns the finished bytes.
std::string SealEnvelope(ByteWriter writer);
// Checks the magic, the digest and the version, and returns a reader at the start of the payload. Throws InvalidBinary
// with the cause.
ByteReader OpenEnvelope(const Format& format, const Blob& bytes);
// For bytes that OpenEnvelope has accepted.
inline uint64_t VersionOfEnvelope(const Blob& bytes) { return ByteReader(bytes.Part(8, 8)).Get<uint64_t>(); }

}  // namespace hb
