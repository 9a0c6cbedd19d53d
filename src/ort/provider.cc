#include "ort/provider.h"

#include "ort/cpu_session.h"
#include "ort/kernel.h"
#include "ort/snapshot.h"
#include "ort/termination.h"

namespace hb::ort {
namespace {

Provider& Self(OrtEp* ep) { return *static_cast<Provider*>(ep); }

bool IsAssigned(const OrtNode* node) {
  const char* provider = Get<const char*>(api->Node_GetEpName, node);
  return provider && *provider;
}

// Identifies a node by its first output's name, since the names of nodes may be empty or repeated.
std::string KeyOf(const OrtNode* node) {
  const std::vector<const OrtValueInfo*> outputs = OutputsOf(node);
  return outputs.empty() || !outputs[0] ? "" : NameOf(outputs[0]);
}

// The refusals that follow from ONNX Runtime's own state and version, before any node is imported.
Refusals KnownRefusals(const Provider& self, const std::vector<const OrtNode*>& nodes, const onnx::Model& model) {
  Refusals refusals(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    const std::vector<int>& captures = model.main.nodes[index].captures;
    if (!captures.empty() && runtime_minor_version < 30) {
      refusals[index] = {RefusalKind::kOldRuntime,
                         "before 1.30, ONNX Runtime does not pass a provider the outer values that a body reads"};
    }
    if (!self.opened_nodes.empty() && self.opened_nodes.contains(KeyOf(nodes[index]))) {
      refusals[index] = {RefusalKind::kTakenApart, "its bodies are large, so they are taken as graphs of their own"};
    }
    for (const int id : self.replaced_initializers.empty() ? std::vector<int>() : OperandsOf(model.main.nodes[index])) {
      const onnx::ValueInfo& operand = model.values[id];
      if (!operand.constant || !self.replaced_initializers.contains(operand.name)) continue;
      refusals[index] = {
          RefusalKind::kReplacedInitializer,
          fmt::format("add_initializer replaces its constant '{}', and a plugin is shown only the model's own",
                      operand.name)};
    }
    if (IsAssigned(nodes[index])) refusals[index] = AlreadyAssigned();
  }
  return refusals;
}

// Answers GetCapability: tells ONNX Runtime which groups of nodes to fuse and give to us.
void Claim(Provider& self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  const std::vector<const OrtNode*> nodes = NodesOf(graph);
  const auto* parent = Get<const OrtNode*>(api->Graph_GetParentNode, graph);
  if (parent && !self.session.TakesBodyApart(nodes.size())) return;
  std::vector<std::vector<int>> groups;
  try {
    self.session.NameModel(Get<const ORTCHAR_T*>(api->Graph_GetModelPath, graph));
    const onnx::Model model = Snapshot(graph);
    groups = self.session.Claim(model, KnownRefusals(self, nodes, model),
                                parent ? Session::GraphKind::kBody : Session::GraphKind::kMain);
    if (parent && !groups.empty()) self.opened_nodes.insert(KeyOf(parent));
  } catch (...) {
    // ONNX Runtime only logs an error from GetCapability. So the error is kept and one node is claimed, which makes
    // ONNX Runtime call Compile, where the error is raised.
    self.session.Remember(std::current_exception());
    const auto free = std::ranges::find_if_not(nodes, IsAssigned);
    if (free == nodes.end()) throw;
    groups = {{static_cast<int>(free - nodes.begin())}};
  }
  const OrtNodeFusionOptions options{ORT_API_VERSION, true};
  for (const std::vector<int>& group : groups) {
    std::vector<const OrtNode*> members;
    members.reserve(group.size());
    for (const int index : group) members.push_back(nodes[index]);
    Check(api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, members.data(), members.size(), &options));
  }
}

std::vector<std::string> NamesOf(const std::vector<const OrtValueInfo*>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const OrtValueInfo* value : values) names.push_back(value ? NameOf(value) : "");
  return names;
}

// The index in `names` of each value in `ids`; -1 for one that is not there.
std::vector<int> IndicesAmong(const std::vector<std::string>& names, const onnx::Model& model,
                              const std::vector<int>& ids) {
  std::map<std::string_view, int> indices;
  for (size_t index = 0; index < names.size(); ++index) indices.emplace(names[index], index);
  std::vector<int> found;
  found.reserve(ids.size());
  for (const int id : ids) found.push_back(indices.emplace(model.values[id].name, -1).first->second);
  return found;
}

OrtNode* MakeNode(const ContextNode& node, const OrtNode* fused) {
  std::vector<Owned<OrtOpAttr>> owned;
  std::vector<OrtOpAttr*> attributes;
  for (const auto& [name, value] : node.attributes) {
    const auto* text = std::get_if<std::string>(&value);
    const void* data = text ? static_cast<const void*>(text->data()) : &std::get<int64_t>(value);
    attributes.push_back(Get<OrtOpAttr*>(api->CreateOpAttr, name.c_str(), data,
                                         text ? static_cast<int>(text->size()) : 1,
                                         text ? ORT_OP_ATTR_STRING : ORT_OP_ATTR_INT));
    owned.emplace_back(attributes.back(), api->ReleaseOpAttr);
  }
  const std::vector<std::string> inputs = NamesOf(InputsOf(fused)), outputs = NamesOf(OutputsOf(fused));
  std::vector<const char*> names;
  for (const auto* side : {&inputs, &outputs}) {
    for (const std::string& name : *side) names.push_back(name.c_str());
  }
  auto* made = Get<OrtNode*>(api->GetModelEditorApi()->CreateNode, "EPContext", "com.microsoft",
                             Get<const char*>(api->Node_GetName, fused), names.data(), inputs.size(),
                             names.data() + inputs.size(), outputs.size(), attributes.data(), attributes.size());
  // CreateNode nulls the attributes that it has taken over.
  for (size_t i = 0; i < owned.size(); ++i) {
    if (!attributes[i]) static_cast<void>(owned[i].release());
  }
  return made;
}

void Compile(Provider& self, std::span<const OrtGraph* const> graphs, const OrtNode** fused,
             OrtNodeComputeInfo** kernels, OrtNode** context_nodes) {
  std::vector<Session::Fused> sources;
  std::vector<std::pair<std::vector<int>, std::vector<int>>> indices;
  for (size_t i = 0; i < graphs.size() && !self.session.has_failed(); ++i) {
    const onnx::Model& model =
        sources
            .emplace_back(Session::Fused{Get<const char*>(api->Node_GetName, fused[i]), Snapshot(graphs[i], fused[i])})
            .model;
    indices.emplace_back(IndicesAmong(NamesOf(InputsOf(fused[i])), model, model.main.inputs),
                         IndicesAmong(NamesOf(OutputsOf(fused[i])), model, model.main.outputs));
  }
  const Path model_path = Get<const ORTCHAR_T*>(api->Graph_GetModelPath, graphs[0]);
  const Session::Compiled compiled = self.session.Compile(std::move(sources), model_path);
  for (size_t i = 0; i < compiled.context_nodes.size(); ++i)
    context_nodes[i] = MakeNode(compiled.context_nodes[i], fused[i]);
  for (size_t i = 0; i < graphs.size(); ++i)
    kernels[i] =
        new Kernel(self.session, *compiled.partitions[i], std::move(indices[i].first), std::move(indices[i].second));
}

RunOptions ReadRunOptions(const OrtRunOptions* options) {
  return ParseRunOptions([&](const char* key) { return options ? api->GetRunConfigEntry(options, key) : nullptr; });
}

}  // namespace

Provider::Provider(const Entries& entries, const std::vector<std::string>& prefixes, std::string hint,
                   const OrtLogger* logger)
    : OrtEp{ORT_API_VERSION}, session(entries, prefixes, std::move(hint), LogTo(logger), OpenOnCpuProvider) {
  // A plugin cannot see SessionOptions.add_initializer, so the Python package notes each name in a session key.
  constexpr std::string_view kReplaced = "hexbridge.replaced_initializer.";
  for (const auto& [key, name] : entries) {
    if (key.starts_with(kReplaced)) replaced_initializers.insert(name);
  }
  GetName = [](const OrtEp*) noexcept { return static_cast<const char*>(kProviderName); };
  GetCapability = [](OrtEp* ep, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return Guard([&] { Claim(Self(ep), graph, support); });
  };
  OrtEp::Compile = [](OrtEp* ep, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                      OrtNodeComputeInfo** kernels, OrtNode** context_nodes) noexcept {
    return Guard([&] { ort::Compile(Self(ep), {graphs, count}, fused, kernels, context_nodes); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<Kernel*>(kernels[i]);
  };
  OnRunStart = [](OrtEp* ep, const OrtRunOptions* options) noexcept {
    return Guard([&] {
      Self(ep).session.BeginRun(ReadRunOptions(options));
      BeginTerminableRun(options);
    });
  };
  OnRunEnd = [](OrtEp* ep, const OrtRunOptions* options, bool) noexcept {
    return Guard([&] {
      EndTerminableRun();
      Self(ep).session.EndRun(ReadRunOptions(options));
    });
  };
  SetDynamicOptions = [](OrtEp* ep, const char* const* keys, const char* const* values, size_t count) noexcept {
    return Guard([&] {
      Entries changes;
      for (size_t i = 0; i < count; ++i) changes[keys[i]] = values[i];
      Self(ep).session.Change(changes);
    });
  };
  GetCompiledModelCompatibilityInfo = [](OrtEp* ep, const OrtGraph*) noexcept {
    api->ReleaseStatus(Guard([&] { Self(ep).compatibility = Self(ep).session.CompatibilityInfo(); }));
    return Self(ep).compatibility.c_str();
  };
}

}  // namespace hb::ort
