#include "base/envelope.h"

#include "base/digest.h"

namespace hb {

ByteWriter BeginEnvelope(const Format& format) {
  ByteWriter writer{std::string(format.magic)};
  writer.Put(format.version);
  return writer;
}

std::string SealEnvelope(ByteWriter writer) {
  writer.Put(Hash(writer.bytes));
  return std::move(writer.bytes);
}

ByteReader OpenEnvelope(const Format& format, const Blob& bytes) {
  if (bytes.size < 16 + sizeof(Digest)) Fail<InvalidBinary>("it is cut short, to {} bytes", bytes.size);
  if (!bytes.view().starts_with(format.magic)) Fail<InvalidBinary>("it is damaged, or is another kind of file");
  const Blob body = bytes.Part(0, bytes.size - sizeof(Digest));
  if (ByteReader(bytes.Part(body.size, sizeof(Digest))).Get<Digest>() != Hash(body.view())) {
    Fail<InvalidBinary>("its checksum does not match, so it was altered or cut short");
  }
  ByteReader reader(body);
  reader.Get<uint64_t>();
  if (const auto version = reader.Get<uint64_t>(); version > format.version) {
    Fail<InvalidBinary>("it has format version {}, from a newer Hexbridge; this one reads up to {}", version,
                        format.version);
  }
  return reader;
}

}  // namespace hb
