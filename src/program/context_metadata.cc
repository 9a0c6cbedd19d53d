#include "program/context_metadata.h"

#include "base/envelope.h"

namespace hb {
namespace {

constexpr Format kNotesFormat{"HBNOTES_", 1};

void Put(ByteWriter& out, const SavedPartition& partition) {
  out.PutText(partition.name);
  PutEach(out, partition.buckets, [&](const Bucket& bucket) {
    out.PutText(bucket.dim);
    out.PutList(bucket.sizes);
    out.PutList(bucket.inputs);
    out.PutList(bucket.outputs);
  });
  PutEach(out, partition.programs, [&](const Program& program) { Put(out, program); });
}

SavedPartition GetPartition(ByteReader& in) {
  const auto bucket = [&] {
    return Bucket{in.GetText(), in.GetList<int64_t, Ints>(), in.GetList<Bucket::Axis>(), in.GetList<Bucket::Axis>()};
  };
  SavedPartition partition{in.GetText(), GetEach(in, bucket), GetEach(in, [&] { return GetProgram(in); })};
  for (const auto& [dim, sizes, inputs, outputs] : partition.buckets) {
    const auto is_valid = [](int64_t size) { return size > 0 && size <= INT32_MAX; };
    if (inputs.empty() || sizes.empty() || !std::ranges::is_sorted(sizes) || !std::ranges::all_of(sizes, is_valid)) {
      Fail<InvalidBinary>("its buckets are malformed");
    }
  }
  return partition;
}

}  // namespace

std::string EncodeNotes(const std::vector<Variant>& variants) {
  ByteWriter out = BeginEnvelope(kNotesFormat);
  PutEach(out, variants, [&](const Variant& variant) {
    out.Put(variant.backend_kind);
    out.Put(variant.soc_model);
    out.Put(variant.arch);
    out.PutText(variant.build_id);
    out.PutAligned(variant.binary.view());
    out.PutText(variant.file);
    out.Put(variant.digest);
    out.Put(variant.spill_fill_bytes);
    out.PutAligned(variant.cpu_binary.view());
    PutEach(out, variant.partitions, [&](const SavedPartition& partition) { Put(out, partition); });
  });
  return SealEnvelope(std::move(out));
}

// Other tools write prose here, which has no NUL.
bool AreOurNotes(std::string_view text) {
  return text.starts_with(kNotesFormat.magic) || text.find('\0') != std::string_view::npos;
}

std::vector<Variant> DecodeNotes(const Blob& bytes) {
  ByteReader in = OpenEnvelope(kNotesFormat, bytes);
  std::vector<Variant> variants = GetEach(in, [&] {
    return Variant{in.Get<uint32_t>(), in.Get<int32_t>(),
                   in.Get<int32_t>(),  in.GetText(),
                   in.GetAligned(),    in.GetText(),
                   in.Get<Digest>(),   in.Get<uint64_t>(),
                   in.GetAligned(),    GetEach(in, [&] { return GetPartition(in); })};
  });
  if (variants.empty()) Fail<InvalidBinary>("it describes no binary");
  return variants;
}

}  // namespace hb
