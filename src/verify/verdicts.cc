#include "verify/verdicts.h"

#include "ir/serialize.h"

namespace hb {
namespace {

template <class T>
void PutSet(ByteWriter& out, const std::set<T>& items) {
  out.PutList(std::vector<T>(items.begin(), items.end()));
}

template <class T>
std::set<T> GetSet(ByteReader& in) {
  const std::vector<T> items = in.GetList<T>();
  return {items.begin(), items.end()};
}

void PutRefusal(ByteWriter& out, const Refusal& refusal) {
  out.Put(refusal.kind);
  out.PutText(refusal.text);
}

Refusal GetRefusal(ByteReader& in) { return {in.Get<RefusalKind>(), in.GetText()}; }

Cache ForChecks(Cache cache) {
  cache.suffix = kChecksSuffix;
  return cache;
}

}  // namespace

Digest VerdictsKey(const Toolchain& toolchain, const Subgraph& subgraph, const InputSpecs& inputs,
                   const Target& target) {
  ByteWriter out;
  const qnn::BackendSpec& spec = target.backend->spec;
  PutTexts(out, {"verdicts", HEXBRIDGE_VERSION, target.backend->build_id, spec.library, subgraph.name});
  PutTexts(out, subgraph.input_names);
  PutTexts(out, subgraph.output_names);
  PutTexts(out, {toolchain.settings.disabled_rewrites.begin(), toolchain.settings.disabled_rewrites.end()});
  out.Put(subgraph.model->digest);
  out.Put(subgraph.padded_digest);
  out.Put(target.device);
  out.Put(target.compiler);
  out.Put(spec.device_id);
  out.Put(target.capabilities.prefers_npu_layouts);
  for (const auto& [type, value] : inputs) {
    Put(out, type);
    out.PutText(value.value_or(""));
  }
  return Hash(out.bytes);
}

std::optional<Verdicts> ReadVerdicts(const Cache& cache, const Digest& key) {
  std::optional<Verdicts> verdicts;
  ForChecks(cache).Read(key, [&](ByteReader& in) {
    const auto mend = [&] { return Mend{GetRefusal(in), in.GetList<NodeKey>()}; };
    const auto diversion = [&] {
      return Diversion{{GetRefusal(in), GetTexts(in)},
                       in.GetList<NodeKey>(),
                       in.GetList<InputLevel>(),
                       in.GetText(),
                       in.Get<uint8_t>() != 0};
    };
    verdicts = Verdicts{{GetEach(in, mend), GetSet<Probe>(in)},
                        GetSet<Probe>(in),
                        {GetEach(in, [&] { return in.GetList<InputLevel>(); })},
                        GetEach(in, diversion),
                        GetSet<StateLink>(in),
                        in.Get<uint64_t>()};
  });
  return verdicts;
}

void WriteVerdicts(const Cache& cache, const Digest& key, std::string_view label, const Verdicts& verdicts) {
  ForChecks(cache).Write(key, label, [&](ByteWriter& out) {
    PutEach(out, verdicts.placement.mends, [&](const Mend& mend) {
      PutRefusal(out, mend.why);
      out.PutList(mend.nodes);
    });
    PutSet(out, verdicts.placement.probes);
    PutSet(out, verdicts.idle_probes);
    PutEach(out, verdicts.coverage.agreed, [&](const std::vector<InputLevel>& levels) { out.PutList(levels); });
    PutEach(out, verdicts.diversions, [&](const Diversion& diversion) {
      PutRefusal(out, diversion.cause.why);
      PutTexts(out, diversion.cause.nodes);
      out.PutList(diversion.nodes);
      out.PutList(diversion.levels);
      out.PutText(diversion.guard);
      out.Put<uint8_t>(diversion.is_for_finite);
    });
    PutSet(out, verdicts.links);
    out.Put(verdicts.sample_gap);
  });
}

}  // namespace hb
