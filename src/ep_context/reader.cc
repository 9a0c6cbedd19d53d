#include "ep_context/reader.h"

#include "base/files.h"
#include "ep_context/compatibility.h"
#include "ep_context/files.h"
#include "onnx/ep_context_node.h"
#include "qnn/client/binary_info.h"
#include "qnn/client/status.h"

namespace hb {
namespace {

using onnx::IntAttribute;
using onnx::TextAttribute;

// A context binary, on its way to being loaded. Several nodes may share one, and the "main" node among them carries it.
struct LoadedContext {
  std::string origin;  // for messages
  const Subgraph* carrier = nullptr;
  Blob binary;
  Path file;  // that holds the binary; empty if it came inside a model from bytes
  std::optional<ChipBinary> ours;
  qnn::BinaryFacts foreign;
  std::vector<Chip> chips;  // as in LoadedPartition
  uint64_t spill_fill_bytes = 0;
  StageContexts contexts;
};

void WarnOfOlderArch(int made_for, const Target& target, const Logger& log) {
  log.Warn(
      "The context binary was made for v{}, and this chip is v{}. It is tried, but may be slow, and Qualcomm does not "
      "vouch for its results. Compile the original model for {}.",
      made_for, target.chip.arch, target.chip.Describe());
}

ChipBinary PickChipBinary(std::vector<ChipBinary> chip_binaries, const Target& target, const Logger& log) {
  if (chip_binaries[0].backend_kind != target.backend->kind) {
    Fail<InvalidBinary>("it was made for {}, but this session has {}; mend backend_type",
                        DescribeBackends(chip_binaries[0].backend_kind), target.Describe());
  }
  auto found = std::ranges::find(chip_binaries, target.chip.soc_model, &ChipBinary::soc_model);
  if (found == chip_binaries.end()) found = std::ranges::find(chip_binaries, target.chip.arch, &ChipBinary::arch);
  if (found == chip_binaries.end() && target.chip_is_assumed) found = chip_binaries.begin();
  if (found != chip_binaries.end()) return std::move(*found);
  const auto rank = [&](const ChipBinary& one) {
    return std::pair(SuitabilityOfArch(one.arch, target.chip.arch), one.arch);
  };
  found = std::ranges::max_element(chip_binaries, {}, rank);
  if (rank(*found).first == Suitability::kBetterRecompiled) {
    WarnOfOlderArch(found->arch, target, log);
    return std::move(*found);
  }
  std::vector<std::string> made_for;
  made_for.reserve(chip_binaries.size());
  for (const ChipBinary& chip_binary : chip_binaries) made_for.push_back(fmt::format("v{}", chip_binary.arch));
  Fail<InvalidBinary>("it was made for {}, and this chip is v{}: {}", Enumerate(made_for, 8), target.chip.arch,
                      target.chip.Describe());
}

void CheckSdk(const std::string& build_id, const Target& target, const EpContextSettings& settings) {
  const std::string& here = target.backend->build_id;
  if (qnn::SdkVersion(build_id) > qnn::SdkVersion(here) && !settings.skip_qnn_version_check) {
    Fail<InvalidBinary>("it was made by a newer SDK, {}, than the one that is installed, {}", build_id, here);
  }
}

void CheckForeign(const qnn::BinaryFacts& facts, const Target& target, const EpContextSettings& settings,
                  const Logger& log) {
  if (facts.backend_id != target.backend->id) {
    Fail<InvalidBinary>("it was made for QNN backend {}, but this session has {}; mend backend_type", facts.backend_id,
                        target.Describe());
  }
  CheckSdk(facts.build_id, target, settings);
  const Suitability suitability = SuitabilityOfArch(facts.arch, target.chip.arch);
  if (suitability == Suitability::kOptimal || target.chip_is_assumed) return;
  // Qualcomm's tools compile for v68 when no chip is named. Such binaries are common, so one is tried on any chip.
  if (suitability == Suitability::kUnsupported && facts.arch != 68) {
    Fail<InvalidBinary>("it was made for v{}, and this chip is v{}: {}", facts.arch, target.chip.arch,
                        target.chip.Describe());
  }
  WarnOfOlderArch(facts.arch, target, log);
}

std::string OriginOf(const FurtherBinary& further, const LoadedContext& loaded) {
  return further.file.empty() ? loaded.origin : fmt::format("the binary '{}'", further.file.substr(0, 256));
}

void ExpectDigest(const Blob& binary, const std::string& wanted) {
  if (wanted != Hash(binary.view()).Hex()) {
    Fail<InvalidBinary>("its checksum does not match, so it was altered, cut short, or written for another model");
  }
}

void CheckDigest(const LoadedContext& loaded, const Digest& digest, const Path& model, std::string_view name,
                 const Logger& log) {
  std::string wanted = digest.Hex();
  if (digest == Digest()) {
    const Path beside = ResolveContextFile(model, fmt::format("{}{}", name, kChecksumSuffix));
    if (!std::filesystem::exists(beside))
      return log.Warn("{} is missing, so {} cannot be verified.", TextOf(beside), loaded.origin);
    wanted = Trim(ReadFile(beside).view());
  }
  ExpectDigest(loaded.binary, wanted);
}

bool HasRefusedStages(const ChipBinary& chip_binary) {
  const auto is_refused = [](const Stage& stage) { return stage.on_cpu && !stage.is_host_part; };
  return std::ranges::any_of(chip_binary.partitions, [&](const SavedPartition& partition) {
    return std::ranges::any_of(partition.programs,
                               [&](const Program& program) { return std::ranges::any_of(program.stages, is_refused); });
  });
}

void NoteChip(LoadedContext& loaded, int soc_model, int arch) {
  if (arch == 0 || std::ranges::count(loaded.chips, soc_model, &Chip::soc_model) > 0) return;
  loaded.chips.emplace_back(ChipNumbered(soc_model)).arch = arch;
}

// Reads and checks the binary that a main node holds or names.
void Open(LoadedContext& loaded, const onnx::Node& node, const Path& model, const Target& target,
          const EpContextSettings& settings, const Logger& log) {
  if (const std::string type = Lowercase(TextAttribute(node, "ep_context_type")); !type.empty() && type != "bin") {
    Fail<InvalidBinary>("it is of the type '{}'; DLC files and Genie are unsupported", type);
  }
  const bool embeds = IntAttribute(node, "embed_mode", 1) != 0;
  std::string_view held = TextAttribute(node, "ep_cache_context");
  if (!embeds) loaded.origin = fmt::format("the binary '{}' of {}", held.substr(0, 256), loaded.origin);
  if (const std::string_view notes = TextAttribute(node, "notes"); IsContextMetadata(notes)) {
    const std::vector<ChipBinary> all = DecodeContextMetadata(CopyBlob(notes.data(), notes.size()));
    loaded.ours = PickChipBinary(all, target, log);
    NoteChip(loaded, loaded.ours->soc_model, loaded.ours->arch);
    for (const ChipBinary& one : all) NoteChip(loaded, one.soc_model, one.arch);
    CheckSdk(loaded.ours->build_id, target, settings);
    if (settings.disable_cpu_ep_fallback && HasRefusedStages(*loaded.ours)) {
      Fail<InvalidBinary>("CPU fallback is disabled, and it runs nodes on the CPU that the compiler refused");
    }
    if (!loaded.ours->file.empty()) loaded.origin = fmt::format("the binary '{}'", held = loaded.ours->file);
    if (loaded.ours->binary.size > 0) held = loaded.ours->binary.view();
  }
  if (!embeds) loaded.file = ResolveContextFile(model, held);
  loaded.binary = embeds ? CopyBlob(held.data(), held.size()) : ReadFile(loaded.file);
  loaded.spill_fill_bytes =
      std::max<int64_t>(IntAttribute(node, "max_size", 0), loaded.ours ? loaded.ours->spill_fill_bytes : 0);
  if (loaded.ours) return CheckDigest(loaded, loaded.ours->digest, model, held, log);
  if (loaded.binary.size == 0) Fail<InvalidBinary>("it is empty");
  if (target.backend->is_ours()) {
    Fail<InvalidBinary>("it was not made for {}; set backend_type=htp", target.Describe());
  }
  loaded.foreign = qnn::ReadBinaryFacts(*target.backend, loaded.binary);
  NoteChip(loaded, loaded.foreign.soc_model, loaded.foreign.arch);
  CheckForeign(loaded.foreign, target, settings, log);
}

// Reads and checks the binaries after the first.
void OpenFurther(LoadedContext& loaded, const Path& model) {
  for (FurtherBinary& further : loaded.ours->further) {
    ExplainingLoadFailure(OriginOf(further, loaded), [&] {
      if (!further.file.empty()) further.binary = ReadFile(ResolveContextFile(model, further.file));
      ExpectDigest(further.binary, further.digest.Hex());
    });
  }
}

// The binaries of one model run one after another, so one scratch buffer serves them all, if their sizes were recorded.
// Sessions may run at the same time, so they share one only if they ask to.
qnn::SpillFill ShareSpillFill(const std::map<size_t, LoadedContext>& contexts, const EpContextSettings& settings,
                              const Target& target, const Logger& log) {
  uint64_t bytes = 0;
  size_t count = 0;
  for (const auto& [place, loaded] : contexts) {
    bytes = std::max(bytes, loaded.spill_fill_bytes);
    count += 1 + (loaded.ours ? loaded.ours->further.size() : 0);
  }
  if (!target.has_chips || bytes == 0 || (count < 2 && !settings.enable_htp_spill_fill_buffer)) return {};
  // The emulator refuses to load a context into a group.
  if (target.backend->is_emulator()) {
    if (settings.enable_htp_spill_fill_buffer)
      log.Warn("enable_htp_spill_fill_buffer has no effect when the emulator loads a model.");
    return {};
  }
  // A binary with no record may need more than those that have one.
  for (const auto& [place, loaded] : contexts) {
    const bool is_unknown = loaded.ours && loaded.spill_fill_bytes == 0 && loaded.binary.size > 0;
    bytes = std::max(
        bytes, (is_unknown ? qnn::ReadBinaryFacts(*target.backend, loaded.binary) : loaded.foreign).spill_fill_bytes);
    for (size_t i = 0; is_unknown && i < loaded.ours->further.size(); ++i) {
      bytes = std::max(bytes, qnn::ReadBinaryFacts(*target.backend, loaded.ours->further[i].binary).spill_fill_bytes);
    }
  }
  const bool spans_sessions = settings.enable_htp_spill_fill_buffer && settings.share_ep_contexts;
  return {spans_sessions ? SharedInstance<qnn::SpillFillGroup>() : std::make_shared<qnn::SpillFillGroup>(), bytes};
}

// Sessions that share contexts load each binary once, for as long as one of them lives.
std::shared_ptr<qnn::Context> LoadShared(Device& device, const Blob& binary, const Path& file,
                                         const qnn::SpillFill& spill_fill) {
  struct Shared {
    std::mutex mutex;
    std::map<std::pair<const qnn::Backend*, Digest>, std::weak_ptr<qnn::Context>> contexts;
  };
  static auto& local = *new ProcessLocal<Shared>;
  Shared& shared = local.get();
  const std::lock_guard lock(shared.mutex);
  std::erase_if(shared.contexts, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<qnn::Context>& known = shared.contexts[{device.target().backend.get(), Hash(binary.view())}];
  std::shared_ptr<qnn::Context> context = known.lock();
  if (!context) known = context = device.LoadContext(device.target(), binary, file, spill_fill);
  return context;
}

// Gives each port the slot of its tensor among `names`: by its name if it can, and else by its order. Qualcomm's
// provider renames ports when it offloads quantisation, and outside tools name them as they like.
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

// The type that the model declares for a port, where the binary's own type can be converted to it.
TensorType Reconcile(const onnx::ValueInfo& declared, const qnn::Port& port) {
  TensorType type =
      onnx::StaticType(declared).value_or(TensorType(declared.dtype.value_or(port.type.dtype), port.type.shape));
  const bool converts = !port.type.quant && port.format == 0 && IsFloat(type.dtype) == IsFloat(port.type.dtype);
  if (type.count() != port.type.count() || (type.dtype != port.type.dtype && !converts)) {
    Fail<InvalidBinary>("the model declares '{}' as {}, but the binary has {}", declared.name, ToString(type),
                        ToString(port.type));
  }
  return type;
}

// A program of one stage, for a graph that another tool compiled.
Program ForeignProgram(const Subgraph& subgraph, qnn::GraphPorts ports, const Target& target) {
  const onnx::Model& model = *subgraph.model;
  const int inputs = static_cast<int>(subgraph.input_names.size());
  BindPorts(ports.inputs, subgraph.input_names, model.main.nodes[0], 0);
  BindPorts(ports.outputs, subgraph.output_names, model.main.nodes[0], inputs);
  Program program{.slot_count = inputs + static_cast<int>(subgraph.output_names.size()),
                  .has_only_int32 = target.has_chips};
  for (int slot = 0; slot < program.slot_count; ++slot) {
    const std::vector<qnn::Port>& side = slot < inputs ? ports.inputs : ports.outputs;
    const onnx::ValueInfo& declared =
        model.values[slot < inputs ? model.main.inputs[slot] : model.main.outputs[slot - inputs]];
    const auto port = std::ranges::find(side, slot, &qnn::Port::index);
    const auto type = port != side.end() ? Reconcile(declared, *port)
                      : slot < inputs    ? onnx::StaticType(declared)
                                         : std::nullopt;
    if (!type) Fail<InvalidBinary>("it has no tensor '{}'", declared.name);
    if (slot < inputs) {
      program.inputs.push_back({*type});
    } else {
      program.outputs.push_back({*type, slot});
    }
  }
  program.stages.push_back({.ports = std::move(ports), .work = {.elements = 1}});
  return program;
}

// The node's programs; null if `loaded` does not hold its graph.
std::optional<SavedPartition> FindPrograms(const LoadedContext& loaded, const Subgraph& subgraph,
                                           const Target& target) {
  const onnx::Node& node = subgraph.model->main.nodes[0];
  const auto is_named = [&](const std::string& name) {
    return name == TextAttribute(node, "partition_name") || (name == node.name && !loaded.ours);
  };
  SavedPartition saved;
  if (loaded.ours) {
    const auto found = std::ranges::find_if(loaded.ours->partitions, is_named, &SavedPartition::name);
    if (found == loaded.ours->partitions.end()) return std::nullopt;
    saved = *found;
  } else {
    const std::vector<qnn::GraphPorts>& graphs = loaded.foreign.graphs;
    const auto found = loaded.carrier == &subgraph && graphs.size() == 1
                           ? graphs.begin()
                           : std::ranges::find_if(graphs, is_named, &qnn::GraphPorts::name);
    if (found == graphs.end()) return std::nullopt;
    saved.programs = {ForeignProgram(subgraph, *found, target)};
  }
  if (!saved.decoder.empty()) return saved;
  for (const Program& program : saved.programs) {
    if (program.inputs.size() < subgraph.input_names.size() || program.outputs.size() != subgraph.output_names.size()) {
      Fail<InvalidBinary>("its graph has other inputs or outputs than the node '{}'", node.name);
    }
  }
  return saved;
}

}  // namespace

void ExplainingLoadFailure(const std::string& origin, const std::function<void()>& body) {
  try {
    body();
  } catch (const std::runtime_error& error) {
    // The binary is not at fault then, and a new one would fare no better.
    if (const auto* refusal = dynamic_cast<const qnn::BackendError*>(&error); refusal && refusal->is_passing()) {
      Fail("Cannot load {}: {}", origin, error.what());
    }
    std::string_view cause = error.what();
    if (cause.ends_with('.')) cause.remove_suffix(1);
    Fail<InvalidBinary>("Cannot load {}: {}. `hexbridge compile` makes a new one from the original model.", origin,
                        cause);
  }
}

std::vector<LoadedPartition> LoadContexts(const std::vector<Subgraph>& subgraphs, const Path& model_path,
                                          const EpContextSettings& settings, Device& device, const Logger& log) {
  const Path model = model_path.empty() ? PathOf(settings.context_file_path) : model_path;
  std::map<size_t, LoadedContext> loaded_contexts;  // by the subgraph that carries each
  for (size_t i = 0; i < subgraphs.size(); ++i) {
    const onnx::Node& node = subgraphs[i].model->main.nodes[0];
    if (IntAttribute(node, "main_context", 1) == 0) continue;
    LoadedContext& loaded = loaded_contexts[i];
    loaded.origin = model_path.empty() ? fmt::format("the context of node '{}'", node.name)
                                       : "the context model " + TextOf(model_path);
    loaded.carrier = &subgraphs[i];
    loaded.file = model_path;
    ExplainingLoadFailure(loaded.origin, [&] { Open(loaded, node, model, device.target(), settings, log); });
    if (loaded.ours) OpenFurther(loaded, model);
  }
  const qnn::SpillFill spill_fill = ShareSpillFill(loaded_contexts, settings, device.target(), log);
  const auto load = [&](const Blob& binary, const Path& file) {
    return settings.share_ep_contexts ? LoadShared(device, binary, file, spill_fill)
                                      : device.LoadContext(device.target(), binary, file, spill_fill);
  };
  for (auto& entry : loaded_contexts) {
    LoadedContext& loaded = entry.second;
    ExplainingLoadFailure(loaded.origin, [&] {
      if (const Blob binary = std::exchange(loaded.binary, {}); binary.size > 0)
        loaded.contexts.backend = load(binary, loaded.file);
      if (loaded.ours && loaded.ours->cpu_binary.size > 0)
        loaded.contexts.cpu = device.LoadContext(CpuTarget(), loaded.ours->cpu_binary);
    });
    if (!loaded.ours) continue;
    for (FurtherBinary& further : loaded.ours->further) {
      ExplainingLoadFailure(OriginOf(further, loaded), [&] {
        const auto context = load(std::exchange(further.binary, {}),
                                  further.file.empty() ? loaded.file : ResolveContextFile(model, further.file));
        for (const std::string& graph : further.graphs) loaded.contexts.further[graph] = context;
      });
    }
  }

  std::vector<LoadedPartition> partitions;
  for (size_t i = 0; i < subgraphs.size(); ++i) {
    for (const auto& entry : loaded_contexts) {
      const LoadedContext& loaded = entry.second;
      if (partitions.size() > i || (loaded_contexts.contains(i) && entry.first != i)) continue;
      ExplainingLoadFailure(loaded.origin, [&] {
        auto saved = FindPrograms(loaded, subgraphs[i], device.target());
        if (saved) partitions.push_back({std::move(*saved), loaded.contexts, loaded.origin, loaded.chips});
      });
    }
    if (partitions.size() == i) {
      Fail<InvalidBinary>("Cannot load the context model {}: no binary in it holds the graph of node '{}'.",
                          TextOf(model_path), subgraphs[i].model->main.nodes[0].name);
    }
  }
  return partitions;
}

}  // namespace hb
