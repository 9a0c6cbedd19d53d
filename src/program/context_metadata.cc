#include "program/context_metadata.h"

#include "base/envelope.h"

namespace hb {
namespace {

constexpr Format kMetadataFormat{"HBNOTES_", 2};

void Put(ByteWriter& out, const SavedPartition& partition) {
  out.PutText(partition.name);
  PutEach(out, partition.programs, [&](const Program& program) { Put(out, program); });
  out.PutText(partition.padding);
  out.PutText(partition.decoder);
}

SavedPartition GetPartition(ByteReader& in, uint64_t version) {
  const auto bucket = [&] {
    return Bucket{in.GetText(), in.GetList<int64_t, Ints>(), in.GetList<Bucket::Axis>(), in.GetList<Bucket::Axis>()};
  };
  SavedPartition partition{in.GetText(), version < 2 ? GetEach(in, bucket) : Buckets(),
                           GetEach(in, [&] { return GetProgram(in, version); }), version < 2 ? "" : in.GetText(),
                           version < 2 ? "" : in.GetText()};
  for (const auto& [dim, sizes, inputs, outputs] : partition.buckets) {
    const auto is_valid = [](int64_t size) { return size > 0 && size <= INT32_MAX; };
    if (inputs.empty() || sizes.empty() || !std::ranges::is_sorted(sizes) || !std::ranges::all_of(sizes, is_valid)) {
      Fail<InvalidBinary>("its buckets are malformed");
    }
  }
  return partition;
}

}  // namespace

std::string EncodeContextMetadata(const std::vector<ChipBinary>& chip_binaries) {
  ByteWriter out = BeginEnvelope(kMetadataFormat);
  PutEach(out, chip_binaries, [&](const ChipBinary& chip_binary) {
    out.Put(chip_binary.backend_kind);
    out.Put(chip_binary.soc_model);
    out.Put(chip_binary.arch);
    out.PutText(chip_binary.build_id);
    out.PutAligned(chip_binary.binary.view());
    out.PutText(chip_binary.file);
    out.Put(chip_binary.digest);
    out.Put(chip_binary.spill_fill_bytes);
    out.PutAligned(chip_binary.cpu_binary.view());
    PutEach(out, chip_binary.partitions, [&](const SavedPartition& partition) { Put(out, partition); });
    PutEach(out, chip_binary.further, [&](const FurtherBinary& further) {
      PutTexts(out, further.graphs);
      out.PutAligned(further.binary.view());
      out.PutText(further.file);
      out.Put(further.digest);
    });
  });
  return SealEnvelope(std::move(out));
}

// Damage may hit the magic bytes too. But other tools write only prose into this attribute, and prose has no NUL.
bool IsContextMetadata(std::string_view text) {
  return text.starts_with(kMetadataFormat.magic) || text.find('\0') != std::string_view::npos;
}

std::vector<ChipBinary> DecodeContextMetadata(const Blob& bytes) {
  ByteReader in = OpenEnvelope(kMetadataFormat, bytes);
  const uint64_t version = VersionOfEnvelope(bytes);
  const auto further = [&] { return FurtherBinary{GetTexts(in), in.GetAligned(), in.GetText(), in.Get<Digest>()}; };
  std::vector<ChipBinary> chip_binaries = GetEach(in, [&] {
    return ChipBinary{in.Get<uint32_t>(),
                      in.Get<int32_t>(),
                      in.Get<int32_t>(),
                      in.GetText(),
                      in.GetAligned(),
                      in.GetText(),
                      in.Get<Digest>(),
                      in.Get<uint64_t>(),
                      in.GetAligned(),
                      GetEach(in, [&] { return GetPartition(in, version); }),
                      version < 2 ? std::vector<FurtherBinary>() : GetEach(in, further)};
  });
  if (chip_binaries.empty()) Fail<InvalidBinary>("it describes no binary");
  return chip_binaries;
}

}  // namespace hb
