#include "compile/request.h"

#include "ir/serialize.h"
#include "qnn/client/status.h"

namespace hb {
namespace {

std::string EncodeRequestWith(WrittenConstants constants, const CompileRequest& request) {
  const auto& [target, settings, profiling, graphs] = request;
  ByteWriter out;
  const qnn::BackendSpec& spec = target.backend->spec;
  PutTexts(out, {HEXBRIDGE_VERSION, target.backend->build_id, spec.library, spec.op_packages});
  out.Put(spec.skip_version_check);
  out.Put(target.device);
  out.Put(settings.share_weights);
  out.Put(settings.extended_udma);
  out.Put(profiling);
  PutEach(out, graphs, [&](const StageGraph* stage_graph) {
    out.Put(stage_graph->compiler);
    out.PutText(stage_graph->names.graph);
    PutTexts(out, stage_graph->names.inputs);
    PutTexts(out, stage_graph->names.outputs);
    Put(out, *stage_graph->graph, constants);
  });
  return std::move(out.bytes);
}

}  // namespace

std::string CompileRequest::Encode() const { return EncodeRequestWith({}, *this); }
Digest CompileRequest::Key() const { return Hash(EncodeRequestWith({.as_digests = true}, *this)); }

CompileResult CompileRequestHere(const Blob& request, const std::function<void(size_t)>& starting) {
  ByteReader in(request);
  const std::vector<std::string> texts = GetTexts(in);
  if (texts.at(0) != HEXBRIDGE_VERSION) Fail("hexbridge-tool is from another release. Install the package again.");
  const auto opened = qnn::Backend::Open({texts.at(2), texts.at(3), in.Get<bool>()});
  qnn::Backend& backend = *opened;
  qnn::ContextSettings settings{in.Get<qnn::DeviceSpec>()};
  settings.share_weights = in.Get<bool>();
  settings.extended_udma = in.Get<bool>();
  settings.is_only_saved = true;
  const auto profiling = in.Get<qnn::Profiling>();

  qnn::Context context(backend, settings);
  CompileResult result;
  ReadConstants constants;
  try {
    for (size_t i = 0, count = in.GetCount(); i < count; ++i) {
      starting(i);
      const auto compiler = in.Get<qnn::CompilerSettings>();
      const qnn::GraphNames names{in.GetText(), GetTexts(in), GetTexts(in)};
      const qnn::Profile profile(backend, profiling);
      qnn::GraphPorts ports = context.Add(*GetGraph(in, constants), names, compiler, false, profile.handle);
      result.graphs.push_back({std::move(ports), profile.Read()});
    }
    result.binary = context.Binary();
  } catch (const qnn::BackendError& error) {
    throw CompileFailure(RefusalKind::kCompileError, error.what());
  }
  return result;
}

void Put(ByteWriter& out, const CompileResult& result) {
  PutEach(out, result.graphs, [&](const CompiledStage& graph) {
    Put(out, graph.ports);
    PutEach(out, graph.events, [&](const qnn::Event& event) {
      out.Put(event.type);
      out.Put(event.unit);
      out.Put(event.value);
      out.Put<int32_t>(event.depth);
      out.PutText(event.label);
    });
  });
  out.bytes.reserve(out.bytes.size() + result.binary.size + 64);
  out.PutAligned(result.binary.view());
}

CompileResult GetCompileResult(ByteReader& in) {
  const auto event = [&] {
    return qnn::Event{in.Get<uint32_t>(), in.Get<uint32_t>(), in.Get<uint64_t>(), in.Get<int32_t>(), in.GetText()};
  };
  return {GetEach(in, [&] { return CompiledStage{GetPorts(in), GetEach(in, event)}; }), in.GetAligned()};
}

}  // namespace hb
