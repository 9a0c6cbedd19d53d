#include "base/files.h"
#include "ep_context/files.h"
#include "ep_context/writer.h"
#include "qnn/client/binary_info.h"
#include "session/setup.h"

namespace hb {
namespace {

template <class T>
const T* Find(const onnx::Node& node, std::string_view name) {
  for (const onnx::Attribute& attribute : node.attributes) {
    if (attribute.name == name) return std::get_if<T>(&attribute.value);
  }
  return nullptr;
}
std::string_view TextAttribute(const onnx::Node& node, std::string_view name) {
  const auto* text = Find<std::string>(node, name);
  return text ? std::string_view(*text) : "";
}
int64_t IntAttribute(const onnx::Node& node, std::string_view name, int64_t fallback) {
  const auto* number = Find<int64_t>(node, name);
  return number ? *number : fallback;
}

// A main node's binary, on its way to being loaded.
struct LoadedContext {
  std::string place;  // for messages
  Blob binary;
  std::optional<ChipBinary> ours;
  qnn::BinaryFacts foreign;
  uint64_t spill_fill_bytes = 0;
  std::shared_ptr<qnn::Context> context, cpu_context;
};

ChipBinary PickChipBinary(std::vector<ChipBinary> chip_binaries, const Target& target) {
  if (chip_binaries[0].backend_kind != target.backend->kind) {
    Fail<InvalidBinary>("it was made for {}, but this session has {}; mend backend_type",
                        DescribeBackends(chip_binaries[0].backend_kind), target.Describe());
  }
  auto found = std::ranges::find(chip_binaries, target.chip.soc_model, &ChipBinary::soc_model);
  if (found == chip_binaries.end()) found = std::ranges::find(chip_binaries, target.chip.arch, &ChipBinary::arch);
  if (found == chip_binaries.end() && target.chip_is_assumed) found = chip_binaries.begin();
  if (found != chip_binaries.end()) return std::move(*found);
  std::vector<std::string> made_for;
  made_for.reserve(chip_binaries.size());
  for (const ChipBinary& chip_binary : chip_binaries) made_for.push_back(fmt::format("v{}", chip_binary.arch));
  Fail<InvalidBinary>("it was made for {}, and this chip is v{}: {}", Enumerate(made_for, 8), target.chip.arch,
                      target.chip.Describe());
}

void CheckSdk(const std::string& build_id, const Setup& setup) {
  const std::string& here = setup.target().backend->build_id;
  if (qnn::SdkVersion(build_id) > qnn::SdkVersion(here) && !setup.options.skip_qnn_version_check) {
    Fail<InvalidBinary>("it was made by a newer SDK, {}, than the one that is installed, {}", build_id, here);
  }
}

void CheckForeign(const qnn::BinaryFacts& facts, const Setup& setup) {
  const Target& target = setup.target();
  if (facts.backend_id != target.backend->id) {
    Fail<InvalidBinary>("it was made for QNN backend {}, but this session has {}; mend backend_type", facts.backend_id,
                        target.Describe());
  }
  CheckSdk(facts.build_id, setup);
  if (facts.arch == 0 || target.chip.arch == 0 || facts.arch == target.chip.arch || target.chip_is_assumed) return;
  // Compiling with no chip named gives v68.
  if (facts.arch != 68) {
    Fail<InvalidBinary>("it was made for v{}, and this chip is v{}: {}", facts.arch, target.chip.arch,
                        target.chip.Describe());
  }
  setup.log.Warn("The context binary was made for v68, and this chip is v{}. Compile it for the chip to be safe.",
                 target.chip.arch);
}

void CheckDigest(const LoadedContext& loaded, const Digest& digest, const Path& model, std::string_view name,
                 const Logger& log) {
  std::string wanted = digest.Hex();
  if (digest == Digest()) {
    const Path beside = ResolveContextFile(model, fmt::format("{}{}", name, kChecksumSuffix));
    if (!std::filesystem::exists(beside))
      return log.Warn("{} is missing, so {} cannot be verified.", TextOf(beside), loaded.place);
    wanted = Trim(ReadFile(beside).view());
  }
  if (wanted != Hash(loaded.binary.view()).Hex()) {
    Fail<InvalidBinary>("its checksum does not match, so it was altered, cut short, or written for another model");
  }
}

void Open(LoadedContext& loaded, const onnx::Node& node, const Path& model, const Setup& setup) {
  if (const std::string type = Lowercase(TextAttribute(node, "ep_context_type")); !type.empty() && type != "bin") {
    Fail<InvalidBinary>("it is of the type '{}'; DLC files and Genie are unsupported", type);
  }
  const bool embeds = IntAttribute(node, "embed_mode", 1) != 0;
  std::string_view held = TextAttribute(node, "ep_cache_context");
  if (!embeds) loaded.place = fmt::format("the binary '{}' of {}", held.substr(0, 256), loaded.place);
  if (const std::string_view notes = TextAttribute(node, "notes"); IsContextMetadata(notes)) {
    loaded.ours = PickChipBinary(DecodeContextMetadata(CopyBlob(notes.data(), notes.size())), setup.target());
    CheckSdk(loaded.ours->build_id, setup);
    if (loaded.ours->cpu_binary.size > 0 && setup.options.disable_cpu_ep_fallback) {
      Fail<InvalidBinary>("CPU fallback is disabled, and it runs nodes on the CPU that the compiler refused");
    }
    if (!loaded.ours->file.empty()) loaded.place = fmt::format("the binary '{}'", held = loaded.ours->file);
    if (loaded.ours->binary.size > 0) held = loaded.ours->binary.view();
  }
  loaded.binary = embeds ? CopyBlob(held.data(), held.size()) : ReadFile(ResolveContextFile(model, held));
  loaded.spill_fill_bytes =
      std::max<int64_t>(IntAttribute(node, "max_size", 0), loaded.ours ? loaded.ours->spill_fill_bytes : 0);
  if (loaded.ours) return CheckDigest(loaded, loaded.ours->digest, model, held, setup.log);
  if (loaded.binary.size == 0) Fail<InvalidBinary>("it is empty");
  if (setup.target().backend->is_ours()) {
    Fail<InvalidBinary>("it was not made for {}; set backend_type=htp", setup.target().Describe());
  }
  loaded.foreign = qnn::ReadBinaryFacts(*setup.target().backend, loaded.binary);
  CheckForeign(loaded.foreign, setup);
}

std::shared_ptr<qnn::Context> LoadOrShare(Setup& setup, const Blob& binary, uint64_t spill_fill_bytes) {
  if (!setup.options.share_ep_contexts) return LoadBinary(setup, setup.target(), binary, spill_fill_bytes);
  static std::mutex mutex;
  static std::map<std::pair<const qnn::Backend*, Digest>, std::weak_ptr<qnn::Context>> loaded;
  const std::lock_guard lock(mutex);
  std::erase_if(loaded, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<qnn::Context>& known = loaded[{setup.target().backend, Hash(binary.view())}];
  std::shared_ptr<qnn::Context> context = known.lock();
  if (!context) known = context = LoadBinary(setup, setup.target(), binary, spill_fill_bytes);
  return context;
}

// The place among `names` of each port. Qualcomm's provider renames ports when it offloads quantisation, and outside
// tools name them as they like.
void BindPorts(std::vector<qnn::Port>& ports, const std::vector<std::string>& names, const onnx::Node& node,
               int first_slot) {
  std::map<std::string, std::string> renamed;
  for (const std::string& pair : Split(TextAttribute(node, "io_name_overrides"), ';')) {
    if (const size_t mark = pair.find('='); mark != std::string::npos)
      renamed[pair.substr(mark + 1)] = pair.substr(0, mark);
  }
  std::vector<bool> taken(names.size());
  std::vector<qnn::Port*> unbound;
  for (qnn::Port& port : ports) {
    auto found = std::find(names.begin(), names.end(), port.name);
    if (found == names.end() && renamed.contains(port.name))
      found = std::find(names.begin(), names.end(), renamed[port.name]);
    if (found == names.end()) {
      unbound.push_back(&port);
    } else {
      taken[found - names.begin()] = true;
      port.index = first_slot + static_cast<int>(found - names.begin());
    }
  }
  if (!unbound.empty() && unbound.size() != std::count(taken.begin(), taken.end(), false)) {
    Fail<InvalidBinary>("its tensor '{}' is not among the node's: {}", unbound[0]->name, Enumerate(names, 12));
  }
  for (size_t place = 0, next = 0; next < unbound.size(); ++place) {
    if (!taken[place]) unbound[next++]->index = first_slot + static_cast<int>(place);
  }
}

TensorType Reconcile(const onnx::ValueInfo& declared, const qnn::Port& port) {
  TensorType type =
      onnx::StaticType(declared).value_or(TensorType(declared.dtype.value_or(port.type.dtype), port.type.shape));
  const bool converts = !port.type.quant && IsFloat(type.dtype) == IsFloat(port.type.dtype);
  if (type.count() != port.type.count() || (type.dtype != port.type.dtype && !converts)) {
    Fail<InvalidBinary>("the model declares '{}' as {}, but the binary has {}", declared.name, ToString(type),
                        ToString(port.type));
  }
  return type;
}

Program ForeignProgram(const Subgraph& subgraph, qnn::GraphPorts ports, bool is_npu) {
  const onnx::Model& model = *subgraph.model;
  const int inputs = static_cast<int>(subgraph.input_names.size());
  BindPorts(ports.inputs, subgraph.input_names, model.main.nodes[0], 0);
  BindPorts(ports.outputs, subgraph.output_names, model.main.nodes[0], inputs);
  Program program{.slot_count = inputs + static_cast<int>(subgraph.output_names.size()), .has_only_int32 = is_npu};
  for (int slot = 0; slot < program.slot_count; ++slot) {
    const std::vector<qnn::Port>& side = slot < inputs ? ports.inputs : ports.outputs;
    const onnx::ValueInfo& declared =
        model.values[slot < inputs ? model.main.inputs[slot] : model.main.outputs[slot - inputs]];
    const auto port = std::ranges::find(side, slot, &qnn::Port::index);
    const auto type = port != side.end() ? Reconcile(declared, *port)
                      : slot < inputs    ? onnx::StaticType(declared)
                                         : std::nullopt;
    if (!type) Fail<InvalidBinary>("it has no tensor '{}'", declared.name);
    slot < inputs ? program.inputs.push_back({*type}) : program.outputs.push_back({*type, slot});
  }
  program.stages.push_back({false, std::move(ports)});
  return program;
}

// Null if the package does not hold this node's graph. `is_own` says that the node carries the package.
std::unique_ptr<Partition> Extract(Setup& setup, const LoadedContext& loaded, const Subgraph& subgraph, bool is_own) {
  const onnx::Node& node = subgraph.model->main.nodes[0];
  const auto is_named = [&](const std::string& name) {
    return name == TextAttribute(node, "partition_name") || (name == node.name && !loaded.ours);
  };
  SavedPartition saved;
  if (loaded.ours) {
    const auto found = std::ranges::find_if(loaded.ours->partitions, is_named, &SavedPartition::name);
    if (found == loaded.ours->partitions.end()) return nullptr;
    saved = *found;
  } else {
    const std::vector<qnn::GraphPorts>& graphs = loaded.foreign.graphs;
    const auto found =
        is_own && graphs.size() == 1 ? graphs.begin() : std::ranges::find_if(graphs, is_named, &qnn::GraphPorts::name);
    if (found == graphs.end()) return nullptr;
    saved.programs = {ForeignProgram(subgraph, *found, setup.target().backend->kind == kHtp)};
  }
  auto partition =
      std::make_unique<Partition>(setup, Subgraph{subgraph.name, nullptr, subgraph.input_names, subgraph.output_names},
                                  std::vector<bool>(), std::move(saved.buckets));
  for (Program& program : saved.programs) {
    if (program.inputs.size() != subgraph.input_names.size() ||
        program.outputs.size() != subgraph.output_names.size()) {
      Fail<InvalidBinary>("its graph has other inputs or outputs than the node '{}'", node.name);
    }
    partition->Add(std::move(program), loaded.context, loaded.cpu_context);
  }
  return partition;
}

void Explaining(const LoadedContext& loaded, auto body) {
  try {
    body();
  } catch (const std::runtime_error& error) {
    std::string_view cause = error.what();
    if (cause.ends_with('.')) cause.remove_suffix(1);
    Fail<InvalidBinary>("Cannot load {}: {}. `hexbridge compile` makes a new one from the original model.",
                        loaded.place, cause);
  }
}

}  // namespace

bool IsOurContextNode(const onnx::Node& node) {
  const std::string source = Lowercase(TextAttribute(node, "source"));
  return node.op == "EPContext" && (source == "qnn" || source == "qnnexecutionprovider");
}

std::string_view BackendOfContexts(const onnx::Model& model) {
  const auto node = std::ranges::find_if(model.main.nodes, IsOurContextNode);
  if (node == model.main.nodes.end()) return "";
  const std::string_view made_for = TextAttribute(*node, "hardware_architecture");
  return made_for == "cpu" ? "cpu" : made_for == "gpu" ? "gpu" : "htp";
}

std::vector<std::unique_ptr<Partition>> LoadContexts(Setup& setup, const std::vector<Subgraph>& sources,
                                                     const Path& model_path) {
  const Path model = model_path.empty() ? PathOf(setup.options.context_file_path) : model_path;
  std::map<size_t, LoadedContext> loaded_contexts;  // by source
  uint64_t spill_fill_bytes = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    const onnx::Node& node = sources[i].model->main.nodes[0];
    if (IntAttribute(node, "main_context", 1) == 0) continue;
    LoadedContext& loaded = loaded_contexts[i];
    loaded.place = model_path.empty() ? fmt::format("the context of node '{}'", node.name)
                                      : "the context model " + TextOf(model_path);
    Explaining(loaded, [&] { Open(loaded, node, model, setup); });
    if (setup.options.enable_htp_spill_fill_buffer)
      spill_fill_bytes = std::max(spill_fill_bytes, loaded.spill_fill_bytes);
  }
  for (auto& entry : loaded_contexts) {
    LoadedContext& loaded = entry.second;
    Explaining(loaded, [&] {
      if (loaded.binary.size > 0)
        loaded.context = LoadOrShare(setup, std::exchange(loaded.binary, {}), spill_fill_bytes);
      if (loaded.ours && loaded.ours->cpu_binary.size > 0)
        loaded.cpu_context = LoadBinary(setup, CpuTarget(), loaded.ours->cpu_binary);
    });
  }
  std::vector<std::unique_ptr<Partition>> partitions(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const auto& entry : loaded_contexts) {
      if (partitions[i] || (loaded_contexts.contains(i) && entry.first != i)) continue;
      Explaining(entry.second, [&] { partitions[i] = Extract(setup, entry.second, sources[i], entry.first == i); });
    }
    if (!partitions[i]) {
      Fail<InvalidBinary>("Cannot load the context model {}: no binary in it holds the graph of node '{}'.",
                          TextOf(model_path), sources[i].model->main.nodes[0].name);
    }
  }
  return partitions;
}

}  // namespace hb
