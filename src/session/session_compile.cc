// The session's Compile: from fused graphs to partitions that run.
#include <future>

#include "base/spill_file.h"
#include "ep_context/reader.h"
#include "onnx/digest.h"
#include "onnx/ep_context_node.h"
#include "qnn/client/status.h"
#include "session/declared_capacities.h"
#include "session/session.h"

namespace hb {
namespace {

// ONNX Runtime frees its weights after Compile. A graph needs them again only for a comparison, or for a shape that
// packs them another way. So they wait on disk, and the backend's copy is the only one in memory.
std::shared_ptr<const onnx::Model> WithSpilledWeights(onnx::Model model, SpillFile& spill_file) {
  for (onnx::ValueInfo& value : model.values) {
    if (!value.constant || value.constant->ready()) continue;
    const auto generate = [read = spill_file.Store(value.constant->Read().view())](const std::vector<Blob>&) {
      return read();
    };
    value.constant = Constant::Lazy(value.constant->key(), value.constant->size(), generate);
  }
  return std::make_shared<onnx::Model>(std::move(model));
}

Subgraph WithoutModel(Subgraph subgraph) {
  subgraph.model = nullptr;
  return subgraph;
}

// Each binary holds its own copy of the weights, so by default a large graph keeps fewer.
size_t MostKept(const Subgraph& subgraph, const Target& target, const Options& options) {
  constexpr uint64_t kMostWeightBytes = uint64_t{4} << 30, kFewest = 2;
  const auto most = static_cast<uint64_t>(options.max_cached_shapes);
  if (!subgraph.model || !target.compiles_binaries || options.given.contains("max_cached_shapes")) return most;
  return std::clamp(kMostWeightBytes / (onnx::WeightBytes(*subgraph.model) + 1), kFewest, most);
}

// Calls `build` on all the graphs, which puts them into one context. If the NPU has no room for that, each half gets
// its own, since smaller contexts fit where one does not, and can take turns.
void BuildWithinMemory(std::span<const Specialization> graphs, TuningBudget* budget,
                       const std::function<void(std::span<const Specialization>, TuningBudget*)>& build,
                       Diagnostics& diagnostics) {
  try {
    return build(graphs, budget);
  } catch (const qnn::BackendError& error) {
    if (!error.is_exhaustion() || graphs.size() < 2) throw;
  }
  diagnostics.WarnOnce("The model's graphs do not fit the NPU as one binary, so they are compiled into several.");
  // The first attempt has spent the time for tuning, and left its choices in the cache.
  BuildWithinMemory(graphs.first(graphs.size() / 2), nullptr, build, diagnostics);
  BuildWithinMemory(graphs.subspan(graphs.size() / 2), nullptr, build, diagnostics);
}

}  // namespace

NewShapes Session::NewShapesFor(const Subgraph& subgraph, const Target& target, std::vector<bool> specialized) {
  const bool pads = target.compiles_binaries || target.capabilities.prefers_npu_layouts;
  NewShapes new_shapes{
      nullptr, std::move(specialized), MostKept(subgraph, target, options_), {buckets_, pads}, target.dialect()};
  new_shapes.compiler = CompilerFor(target);
  return new_shapes;
}

// Null if the session only compiles.
std::unique_ptr<ShapeCompiler> Session::CompilerFor(const Target& target) {
  if (options_.enable_htp_prepare_only) return nullptr;
  // A compiler in this process would block every run, and could not be stopped.
  std::error_code absent;
  const bool waits = options_.wait_for_npu || options_.dry_run || options_.disable_cpu_ep_fallback ||
                     !target.compiles_binaries || options_.compile_in_process ||
                     !std::filesystem::exists(WorkerProgram(), absent);
  return std::make_unique<ShapeCompiler>(target, options_.disable_cpu_ep_fallback ? nullptr : open_on_ort_,
                                         waits ? nullptr : &background_, parts_->loader, parts_->report,
                                         parts_->diagnostics);
}

RunFunction Session::OpenPiece(Piece piece) {
  if (piece.is_on_host && !options_.disable_cpu_ep_fallback) return open_on_ort_(*piece.subgraph.model);
  NewShapes new_shapes = NewShapesFor(piece.subgraph, piece.is_on_host ? CpuTarget() : parts_->device.target(),
                                      std::move(piece.specialized));
  if (piece.is_on_host) new_shapes.ladder = {};
  const auto partition =
      std::make_shared<Partition>(std::move(piece.subgraph), std::move(new_shapes), parts_->diagnostics);
  return [partition](const RunArgs& args) { partition->Run(args); };
}

Partition& Session::AddPartition(Subgraph subgraph, std::vector<bool> specialized, FoundDecoder decoder) {
  NewShapes new_shapes = NewShapesFor(subgraph, parts_->device.target(), specialized);
  new_shapes.decoder = OpenDecoder(subgraph, std::move(decoder), new_shapes.most_kept);
  if (Steering steering = subgraph.model ? boundary_.SteeringOf(subgraph) : Steering(); !steering.inputs.empty()) {
    for (const size_t place : steering.inputs) new_shapes.specialized[place] = true;
    if (!options_.shapes.empty()) {
      parts_->diagnostics.WarnOnce(
          fmt::format("In spite of the option shapes, {} is compiled in its first run, since it needs the value of {}.",
                      subgraph.name, subgraph.input_names[steering.inputs[0]]));
    }
    new_shapes.detour = std::make_unique<Detour>(
        subgraph, std::move(steering), std::move(specialized),
        [this](Piece piece) { return OpenPiece(std::move(piece)); }, parts_->diagnostics);
  }
  return *partitions_.emplace_back(
      std::make_unique<Partition>(std::move(subgraph), std::move(new_shapes), parts_->diagnostics));
}

std::vector<Partition*> Session::LoadPartitions(const std::vector<Subgraph>& subgraphs, const Path& model_path) {
  std::vector<Partition*> partitions;
  for (LoadedPartition& loaded :
       LoadContexts(subgraphs, model_path, parts_->settings.ep_context, parts_->device, log_)) {
    const Subgraph& subgraph = subgraphs[partitions.size()];
    ExplainingLoadFailure(loaded.origin, [&] {
      if (!loaded.saved.decoder.empty()) return partitions.push_back(&LoadDecoder(subgraph, loaded));
      const LoadedCapacities capacities = LoadCapacities(subgraph, loaded.saved);
      Partition& partition = AddPartition(WithoutModel(subgraph), capacities.specialized);
      std::vector<LoadedProgram> programs;
      for (size_t i = 0; const Program& program : loaded.saved.programs) {
        programs.push_back({&program, capacities.fits[i] != nullptr});
        const Subgraph with_feeds = padding::WithFeeds(subgraph, program.inputs.size());
        partition.Add(program.inputs, parts_->loader.Load(with_feeds, program, loaded.contexts), capacities.fits[i++]);
      }
      parts_->report.AddContext(subgraph, loaded.chips, programs);
      partitions.push_back(&partition);
    });
  }
  return partitions;
}

TuningBudget Session::BudgetFor(const std::vector<Declared>& declared) {
  const double seconds = parts_->device.target().is_tunable ? options_.tune_s : 0;
  size_t graphs = 0;
  for (const Declared& one : declared) {
    graphs += one.sets.size() * parts_->device.targets.size();
    if (!one.sets.empty() || seconds <= 0) continue;
    parts_->diagnostics.WarnOnce(
        "tune_s has no effect on a graph whose shapes are open. The option shapes names those to tune for.");
  }
  return {seconds, graphs};
}

// ONNX Runtime holds all the weights until Compile returns, so packing them in it would double the peak of memory.
// Large ones therefore go through a file. ONNX Runtime only logs the text of an error from FinishOpening, so whatever
// could be refused for more than its shapes is compiled at once.
bool Session::PacksLate(const std::vector<Subgraph>& subgraphs) const {
  constexpr uint64_t kLargeWeights = uint64_t{64} << 20;
  if (parts_->device.target().dialect() != Dialect::kOwnCpu || !buckets_.empty()) return false;
  if (options_.context_enable || options_.enable_htp_prepare_only || options_.dry_run) return false;
  uint64_t bytes = 0;
  for (const Subgraph& subgraph : subgraphs) bytes += onnx::WeightBytes(*subgraph.model);
  return bytes >= kLargeWeights;
}

Session::Compiled Session::CompilePartitions(std::vector<Subgraph>& subgraphs,
                                             const std::vector<std::string>& node_names, const Path& model_path) {
  std::optional<ContextWriter> writer;
  if (options_.context_enable)
    writer.emplace(model_path, parts_->settings.ep_context, parts_->device, parts_->diagnostics);
  SpillFile spill_file;
  if (saves_decoders()) {
    for (Subgraph& subgraph : subgraphs) subgraph.model = WithSpilledWeights(*subgraph.model, spill_file);
    return SaveDecoders(subgraphs, node_names, *writer);
  }
  const bool packs_late = PacksLate(subgraphs);
  Compiled compiled;
  std::vector<Declared> declared;
  for (Subgraph& subgraph : subgraphs) {
    std::vector<InputSpecs> sets = boundary_.DeclaredSpecs(subgraph, parts_->settings.partition);
    const bool is_fixed = !sets.empty() && boundary_.AreFixed(subgraph);
    // Shapes that do not fit must fail here, where the caller gets the error's text.
    for (size_t set = 0; packs_late && set < sets.size(); ++set) ImportAt(subgraph, sets[set], Dialect::kOwnCpu);
    if (!is_fixed || packs_late) subgraph.model = WithSpilledWeights(*subgraph.model, spill_file);
    compiled.partitions.push_back(&AddPartition(is_fixed ? WithoutModel(subgraph) : subgraph,
                                                boundary_.Specialized(subgraph),
                                                is_fixed ? FoundDecoder() : DecoderIn(subgraph)));
    declared.push_back({subgraph, node_names[declared.size()], std::move(sets), is_fixed, compiled.partitions.back()});
  }
  if (packs_late) {
    std::ranges::move(declared, std::back_inserter(postponed_));
    return compiled;
  }
  CompileDeclared(declared, writer ? &*writer : nullptr);
  if (writer) compiled.context_nodes = writer->Finish();
  parts_->report.Write();
  return compiled;
}

void Session::FinishOpening() {
  if (std::exchange(is_open_, true)) return;
  if (!postponed_.empty()) {
    CompileDeclared(std::exchange(postponed_, {}), nullptr);
    parts_->report.Write();
  }
  for (const std::unique_ptr<Partition>& partition : partitions_) partition->PlanAhead();
}

void Session::CompileDeclared(const std::vector<Declared>& declared, ContextWriter* writer) {
  // A checked graph of fixed shapes keeps its weights too. They are written out while it is compiled from the
  // originals.
  const bool keeps_weights = parts_->loader.checks_answers() && !options_.enable_htp_prepare_only;
  const std::shared_future<std::vector<Subgraph>> lasting =
      std::async(keeps_weights ? std::launch::async : std::launch::deferred, [&] {
        SpillFile spill_file;
        std::vector<Subgraph> copies;
        for (const Declared& one : declared) {
          Subgraph& copy = copies.emplace_back(one.subgraph);
          if (keeps_weights && one.is_fixed) copy.model = WithSpilledWeights(*copy.model, spill_file);
        }
        return copies;
      });
  TuningBudget budget = BudgetFor(declared);
  for (const Target& target : parts_->device.targets) {
    std::vector<Specialization> specializations;
    std::vector<SavedPartition> for_target;
    std::map<const Subgraph*, std::pair<size_t, CapacityPtr>> owners;  // the partition of each, and its capacity
    for (size_t i = 0; i < declared.size(); ++i) {
      const Declared& one = declared[i];
      for_target.push_back({options_.context_node_name_prefix + one.node_name});
      const std::vector<CapacityPtr> capacities =
          DeclareCapacities(one.subgraph, one.sets, buckets_, target.dialect(), parts_->diagnostics);
      if (writer) for_target[i].padding = SaveCapacities(one.subgraph, target.dialect(), capacities);
      for (size_t set = 0; set < one.sets.size(); ++set) {
        // A fused node's name holds a hash of the model's path, which would spoil the cache's key, so only a context
        // model uses it.
        std::string name =
            writer ? writer->GraphName(one.node_name, set) : fmt::format("graph{}", specializations.size());
        const CapacityPtr& capacity = capacities[set];
        const Subgraph* subgraph = capacity ? &capacity->padded() : &one.subgraph;
        owners[subgraph] = {i, capacity};
        specializations.push_back({subgraph, capacity ? capacity->specs() : one.sets[set], std::move(name)});
      }
    }
    const CompileMode mode =
        writer ? writer->ModeFor(target) : CompileMode{.load = !options_.enable_htp_prepare_only && !options_.dry_run};
    std::vector<std::vector<SlotGuard>> input_limits;  // for each specialization, if they are saved
    for (Specialization& graph : specializations) {
      if (writer) {
        SavingPlan plan = parts_->loader.PlanForSaving(graph, target);
        graph.placement = std::move(plan.placement);
        input_limits.push_back(std::move(plan.input_limits));
      } else if (specializations.size() == 1 || !mode.load) {
        // A mended graph was compiled alone and under the usual name, and only so is it found in the cache.
        graph.placement = parts_->loader.KnownPlacement(graph, target);
        if (mode.load && graph.placement != Placement()) graph.graph_name = Specialization().graph_name;
      }
    }
    const auto build = [&](std::span<const Specialization> batch, TuningBudget* tuning) {
      const CompiledModel model = parts_->loader.Compile(batch, target, mode, tuning);
      for (const CompiledGraph& graph : model.graphs) {
        const auto& [i, capacity] = owners.at(graph.lowered.subgraph);
        const Program& program = graph.staged.program;
        if (mode.load)
          declared[i].partition->Add(
              program.inputs,
              parts_->loader.Load(capacity ? capacity->padded() : lasting.get()[i], graph, model.contexts),
              FitOf(capacity));
        if (options_.dry_run) {
          declared[i].partition->Add(
              program.inputs, parts_->loader.LoadStandIn(*graph.lowered.subgraph, program.inputs), FitOf(capacity));
        }
        if (!writer) continue;
        std::vector<SlotGuard>& guards = for_target[i].programs.emplace_back(program).guards;
        std::ranges::copy(input_limits[&graph - model.graphs.data()], std::back_inserter(guards));
      }
      if (writer) writer->Add(target, model, std::move(for_target));
    };
    if (writer || !target.has_chips) {
      build(specializations, &budget);
    } else {
      BuildWithinMemory(specializations, &budget, build, parts_->diagnostics);
    }
  }
}

Session::Compiled Session::Compile(std::vector<Fused> graphs, const Path& model_path) {
  if (failure_ || policy_failure_) std::rethrow_exception(failure_ ? failure_ : policy_failure_);
  std::vector<Subgraph> to_compile, to_load;
  std::vector<std::string> node_names;  // of those to compile
  std::vector<bool> is_context;
  for (Fused& graph : graphs) {
    const std::vector<onnx::Node>& nodes = graph.model.main.nodes;
    compiled_nodes_ += nodes.size();
    is_context.push_back(nodes.size() == 1 && onnx::IsQnnContextNode(nodes[0]));
    if (!is_context.back()) node_names.push_back(graph.name);
    if (!is_context.back() && parts_->loader.caches_verdicts()) graph.model.digest = onnx::DigestOf(graph.model);
    (is_context.back() ? to_load : to_compile).push_back(SubgraphOf(std::move(graph.model)));
  }
  if (!to_load.empty() && options_.context_enable) {
    Fail<InvalidArgument>(
        "No context model can be written: this model is one already. Remove ep.context_enable to load it.");
  }
  const std::vector<Partition*> loaded = LoadPartitions(to_load, model_path);
  if (!loaded.empty()) parts_->report.Write();
  Compiled fresh = to_compile.empty() ? Compiled() : CompilePartitions(to_compile, node_names, model_path);
  Compiled all{{}, std::move(fresh.context_nodes)};
  for (size_t next_loaded = 0, next_fresh = 0; const bool was_loaded : is_context) {
    all.partitions.push_back(was_loaded ? loaded[next_loaded++] : fresh.partitions[next_fresh++]);
  }
  return all;
}

}  // namespace hb
