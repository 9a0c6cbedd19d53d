// Fuzzes the readers of our stored formats. Each input gets a valid checksum first, so that it reaches the parsers.
#include "base/envelope.h"
#include "ir/serialize.h"
#include "program/context_metadata.h"

namespace {

// Reads a context binary as our backends do, but does not compile its graphs.
void ReadContext(const hb::Blob& bytes) {
  hb::ByteReader in = hb::OpenEnvelope({"HBCONTXT", 1}, bytes);
  hb::ReadConstants constants;
  for (size_t left = in.GetCount(); left > 0; --left) {
    in.GetText();
    for (int side = 0; side < 2; ++side)
      hb::GetEach(in, [&] { return std::pair{in.Get<uint32_t>(), hb::GetType(in)}; });
    hb::GetGraph(in, constants);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string sealed = hb::SealEnvelope({std::string(reinterpret_cast<const char*>(data), size)});
  const hb::Blob bytes = hb::CopyBlob(sealed.data(), sealed.size());
  try {
    sealed.starts_with("HBNOTES_") ? static_cast<void>(hb::DecodeContextMetadata(bytes)) : ReadContext(bytes);
  } catch (const hb::InvalidBinary&) {
    return 0;
  }
  return 0;
}
