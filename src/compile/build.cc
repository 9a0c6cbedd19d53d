#include "compile/build.h"

#include <future>

#include "base/spill_file.h"
#include "compile/bisect.h"
#include "compile/tune/search.h"
#include "session/setup.h"

namespace hb {
namespace {

using Plan = std::vector<std::vector<Segment>>;  // for each draft

// The compiler failed on a graph that the NPU rewrites or tuning had changed.
struct AdaptationFailure {
  CompileFailure cause;
};

class ModelBuilder {
 public:
  ModelBuilder(Setup& setup, const Target& target, const std::vector<LoweredGraph>& lowered_graphs,
               const CompileMode& mode)
      : setup_(setup), target_(target), lowered_graphs_(lowered_graphs), mode_(mode) {
    what_ = lowered_graphs.size() > 1
                ? fmt::format("{} and {} more graphs", lowered_graphs[0].subgraph->name, lowered_graphs.size() - 1)
                : lowered_graphs[0].subgraph->name;
    const bool wants_events = setup.report.is_on() && setup.profile.level == qnn::Profiling::kOff;
    profiling_ = wants_events ? qnn::Profiling::kBasic : setup.profile.level;
    for (const LoweredGraph& lowered : lowered_graphs) plan_.push_back(SegmentsAroundRefusals(lowered));
  }

  CompiledModel Run() {
    SplitAll();
    if (target_.compiles_binaries()) CompileBinary();
    if (!target_.compiles_binaries() || mode_.shared_context) {
      model_.context = BuildHere(target_, false, mode_.shared_context, model_.binary);
    }
    model_.cpu_context = BuildHere(target_, true, nullptr, model_.cpu_binary);
    for (size_t i = 0; i < staged_.size(); ++i) {
      staged_[i].program.has_only_int32 = !target_.capabilities.takes_every_integer;
      setup_.report.AddGraph(target_, lowered_graphs_[i], plan_[i], staged_[i], events_[i]);
      for (const qnn::Events& events : events_[i]) setup_.profile.Append(events, {}, false);
      model_.programs.push_back(std::move(staged_[i].program));
    }
    return std::move(model_);
  }

 private:
  void SplitAll() {
    const bool with_sources = mode_.save || setup_.profile.level == qnn::Profiling::kDetailed;
    staged_.clear();
    events_.clear();
    for (size_t i = 0; i < lowered_graphs_.size(); ++i) {
      TellOfLateRefusals(lowered_graphs_[i], plan_[i]);
      staged_.push_back(SplitGraph(lowered_graphs_[i], plan_[i], with_sources));
      events_.emplace_back(plan_[i].size());
    }
  }

  void TellOfLateRefusals(const LoweredGraph& lowered, const std::vector<Segment>& segments) {
    std::vector<std::string> names;
    std::string reason;
    for (const Segment& segment : segments) {
      if (segment.why_on_cpu.empty()) continue;
      if (reason.empty()) reason = segment.why_on_cpu + (segment.why_on_cpu.ends_with('.') ? "" : ".");
      for (const std::string& name : SourcesOf(lowered.nodes[segment.begin])) {
        if (std::find(names.begin(), names.end(), "'" + name + "'") == names.end()) names.push_back("'" + name + "'");
      }
    }
    if (reason.empty() && segments.size() > 1) {
      setup_.WarnOnce(fmt::format("The compiler fails on {} as a whole, so it runs on {} in {} pieces.",
                                  lowered.subgraph->name, target_.Describe(), segments.size()));
    }
    if (reason.empty()) return;
    if (setup_.options.disable_cpu_ep_fallback) {
      Fail(
          "CPU fallback is disabled, and {} cannot compile {} of {}: {} Allow the fallback to run only that on the "
          "CPU.",
          target_.Describe(), Enumerate(names, 20), lowered.subgraph->name, reason);
    }
    setup_.WarnOnce(
        fmt::format("Our CPU backend runs {}, which {} cannot compile; the rest of {} stays there. The cause: {}",
                    Enumerate(names, 20), target_.Describe(), lowered.subgraph->name, reason));
  }

  // Calls visit(draft, stage) for the stages on one side.
  void ForEachStage(bool on_cpu, auto visit) {
    for (size_t i = 0; i < staged_.size(); ++i) {
      for (size_t stage = 0; stage < staged_[i].graphs.size(); ++stage) {
        if (staged_[i].program.stages[stage].on_cpu == on_cpu) visit(i, stage);
      }
    }
  }

  std::shared_ptr<qnn::Context> BuildHere(const Target& own, bool on_cpu, std::shared_ptr<qnn::Context> context,
                                          Blob& binary) {
    const bool is_shared = context != nullptr;
    ForEachStage(on_cpu, [&](size_t i, size_t stage) {
      const Target& target = on_cpu ? CpuTarget() : own;
      if (!context) context = std::make_shared<qnn::Context>(*target.backend, setup_.device.SettingsFor(target));
      const Watchdog::Watch watch(*setup_.watchdog, setup_.options.progress_after_s, [&](double seconds) {
        setup_.log.Warn("Still compiling {} after {:.0f} s; stage: finalizing on {}. {}", what_, seconds,
                        target.Describe(), ExplainSlowness(target, staged_[i].program.stages[stage].largest_tensors));
      });
      const StageGraph& stage_graph = staged_[i].graphs[stage];
      const qnn::Profile profile(*target.backend, setup_.profile.level);
      const bool lend = target.backend->is_ours() && !mode_.save;
      staged_[i].SetPorts(
          stage, context->Add(*stage_graph.graph, stage_graph.names, stage_graph.compiler, lend, profile.handle));
      events_[i][stage] = profile.Read();
    });
    if (context && mode_.save && !is_shared) binary = context->Binary();
    return context;
  }

  // Gathers the stages that are on the backend. Without a cache, or with no such stage, the key is zero.
  Digest GatherRequest() {
    graphs_.clear();
    ForEachStage(false, [&](size_t i, size_t stage) { graphs_.push_back(&staged_[i].graphs[stage]); });
    return graphs_.empty() || setup_.cache.folder.empty()
               ? Digest()
               : KeyOfRequest(target_, RequestSettings(), profiling_, graphs_);
  }

  qnn::ContextSettings RequestSettings() const {
    qnn::ContextSettings settings = setup_.device.SettingsFor(target_);
    settings.share_weights = mode_.save && setup_.options.share_weights;
    return settings;
  }

  void Accept(CompileResult result) {
    if (result.graphs.size() != graphs_.size()) Fail<InvalidBinary>("it holds another number of graphs");
    if (mode_.load && !mode_.shared_context) model_.context = LoadBinary(setup_, target_, result.binary);
    if (mode_.save && !mode_.shared_context) model_.binary = result.binary;
    auto graph = result.graphs.begin();
    ForEachStage(false, [&](size_t i, size_t stage) {
      staged_[i].SetPorts(stage, std::move(graph->ports));
      events_[i][stage] = std::move(graph++->events);
    });
  }

  bool TakeFromCache(const Digest& key) {
    const bool found = setup_.cache.Read(key, [&](ByteReader& in) { Accept(GetCompileResult(in)); });
    if (found) setup_.log.Info("Took {} from the cache in {}.", what_, TextOf(setup_.cache.folder));
    return found;
  }

  std::string Label() const {
    return fmt::format("{} at {} for {}", what_,
                       DescribeShapes(lowered_graphs_[0].subgraph->input_names, lowered_graphs_[0].inputs),
                       target_.chip.Describe());
  }

  void CompileAndCache(const Digest& key) {
    const auto has_stages = [](const StagedProgram& staged) { return !staged.graphs.empty(); };
    const Stage& first = std::find_if(staged_.begin(), staged_.end(), has_stages)->program.stages[0];
    CompileResult result = Compile(setup_, target_, EncodeRequest(target_, RequestSettings(), profiling_, graphs_),
                                   what_, first.largest_tensors);
    setup_.cache.Write(key, Label(), [&](ByteWriter& out) { Put(out, result); });
    Accept(std::move(result));
  }

  void CompileBinary() {
    const Digest key = GatherRequest();
    if (graphs_.empty() || TakeFromCache(key)) return;
    // What ran out of time may compile under another limit.
    const Digest plan_key = Hash(fmt::format("late refusals {} {}", key.Hex(), setup_.options.compile_timeout_s));
    if (!setup_.cache.Read(plan_key, [&](ByteReader& in) { plan_ = GetPlan(in); })) {
      try {
        return CompileAndCache(key);
      } catch (const CompileFailure& failure) {
        if (std::ranges::any_of(lowered_graphs_, &LoweredGraph::is_adapted)) throw AdaptationFailure{failure};
        setup_.log.Warn("Compiling {} failed, so the nodes at fault are being sought. {}", what_, failure.what());
        for (size_t i = 0; i < lowered_graphs_.size(); ++i) {
          plan_[i] = Bisect(setup_, target_, lowered_graphs_[i], plan_[i], failure, graphs_.size() == 1);
        }
        setup_.cache.Write(plan_key, "late refusals of " + Label(), [&](ByteWriter& out) { PutPlan(out); });
      }
    }
    SplitAll();
    const Digest second_key = GatherRequest();
    if (graphs_.empty() || TakeFromCache(second_key)) return;
    try {
      CompileAndCache(second_key);
    } catch (const CompileFailure& failure) {
      Fail("Compiling {} for {} failed, although each part compiles alone. {}", what_, target_.Describe(),
           failure.what());
    }
  }

  void PutPlan(ByteWriter& out) const {
    for (const std::vector<Segment>& segments : plan_) {
      PutEach(out, segments, [&](const Segment& segment) {
        out.Put<uint64_t>(segment.end);
        out.PutText(segment.why_on_cpu);
      });
    }
  }

  Plan GetPlan(ByteReader& in) const {
    Plan plan;
    for (const LoweredGraph& lowered : lowered_graphs_) {
      size_t end = 0;
      plan.push_back(GetEach(in, [&] {
        Segment segment{end, in.Get<uint64_t>(), in.GetText()};
        if (segment.end <= std::exchange(end, segment.end)) Fail<InvalidBinary>("its pieces are out of order");
        return segment;
      }));
      if (end != lowered.nodes.size()) Fail<InvalidBinary>("it does not cover the graph");
    }
    return plan;
  }

  Setup& setup_;
  const Target& target_;
  const std::vector<LoweredGraph>& lowered_graphs_;
  const CompileMode& mode_;
  std::string what_;
  qnn::Profiling profiling_;
  Plan plan_;
  std::vector<StagedProgram> staged_;
  std::vector<std::vector<qnn::Events>> events_;  // for each draft and stage
  std::vector<const StageGraph*> graphs_;         // of the latest job
  CompiledModel model_;
};

}  // namespace

CompiledModel Build(Setup& setup, const Target& target, const std::vector<LoweredGraph>& lowered_graphs,
                    const CompileMode& mode) {
  if (lowered_graphs.empty()) return {};
  std::vector<LoweredGraph> plain;
  try {
    return ModelBuilder(setup, target, lowered_graphs, mode).Run();
  } catch (const AdaptationFailure& failure) {
    setup.WarnOnce(fmt::format("Compiling {} failed, so it is tried without the NPU rewrites. {}",
                               lowered_graphs[0].subgraph->name, failure.cause.what()));
    // What ran out of time may compile under another limit.
    for (const LoweredGraph& lowered : lowered_graphs)
      plain.push_back(LowerPlain(lowered, target, setup, !failure.cause.timed_out));
  }
  return ModelBuilder(setup, target, plain, mode).Run();
}

std::shared_ptr<qnn::Context> LoadBinary(Setup& setup, const Target& target, const Blob& binary,
                                         uint64_t spill_fill_bytes) {
  qnn::ContextSettings settings = setup.device.SettingsFor(target);
  settings.spill_fill_bytes = spill_fill_bytes;
  const qnn::Profile profile(*target.backend, setup.profile.level);
  // The copy for a restart is written while the backend loads.
  std::shared_future<std::function<Blob()>> spilled;
  std::function<Blob()> reload;
  if (target.backend->kind == kHtp) {
    spilled = std::async([&] { return SpillFile().Store(binary.view()); });
    reload = [spilled] { return spilled.get()(); };
  }
  auto context = std::make_shared<qnn::Context>(*target.backend, settings, binary, std::move(reload), profile.handle);
  if (spilled.valid()) spilled.wait();
  setup.device.Adopt(context);
  setup.profile.Append(profile.Read(), {}, false);
  return context;
}

}  // namespace hb
