#include "compile/build.h"

#include <future>

#include "base/spill_file.h"
#include "compile/bisect.h"
#include "compile/tune/search.h"
#include "session/setup.h"

namespace hb {
namespace {

using Plan = std::vector<std::vector<Piece>>;  // for each draft

// The compiler failed on a graph that the NPU rewrites or tuning had changed.
struct AdaptationFailure {
  CompileFailure cause;
};

class Builder {
 public:
  Builder(Setup& setup, const Target& target, const std::vector<Draft>& drafts, const Purpose& purpose)
      : setup_(setup), target_(target), drafts_(drafts), purpose_(purpose) {
    what_ = drafts.size() > 1 ? fmt::format("{} and {} more graphs", drafts[0].source->name, drafts.size() - 1)
                              : drafts[0].source->name;
    const bool wants_events = setup.report.is_on() && setup.profile.level == qnn::Profiling::kOff;
    profiling_ = wants_events ? qnn::Profiling::kBasic : setup.profile.level;
    for (const Draft& draft : drafts) plan_.push_back(PiecesAroundRefusals(draft));
  }

  Built Run() {
    CutAll();
    if (target_.compiles_binaries()) CompileBinary();
    if (!target_.compiles_binaries() || purpose_.shared_context) {
      built_.context = BuildHere(target_, false, purpose_.shared_context, built_.binary);
    }
    built_.cpu_context = BuildHere(target_, true, nullptr, built_.cpu_binary);
    for (size_t i = 0; i < cuts_.size(); ++i) {
      cuts_[i].program.has_only_int32 = !target_.capabilities.takes_every_integer;
      setup_.report.AddGraph(target_, drafts_[i], plan_[i], cuts_[i], events_[i]);
      for (const qnn::Events& events : events_[i]) setup_.profile.Append(events, {}, false);
      built_.programs.push_back(std::move(cuts_[i].program));
    }
    return std::move(built_);
  }

 private:
  void CutAll() {
    const bool with_sources = purpose_.save || setup_.profile.level == qnn::Profiling::kDetailed;
    cuts_.clear();
    events_.clear();
    for (size_t i = 0; i < drafts_.size(); ++i) {
      TellOfLateRefusals(drafts_[i], plan_[i]);
      cuts_.push_back(CutInto(drafts_[i], plan_[i], with_sources));
      events_.emplace_back(plan_[i].size());
    }
  }

  void TellOfLateRefusals(const Draft& draft, const std::vector<Piece>& pieces) {
    std::vector<std::string> names;
    std::string reason;
    for (const Piece& piece : pieces) {
      if (piece.why_on_cpu.empty()) continue;
      if (reason.empty()) reason = piece.why_on_cpu + (piece.why_on_cpu.ends_with('.') ? "" : ".");
      for (const std::string& name : SourcesOf(draft.steps[piece.begin])) {
        if (std::find(names.begin(), names.end(), "'" + name + "'") == names.end()) names.push_back("'" + name + "'");
      }
    }
    if (reason.empty() && pieces.size() > 1) {
      setup_.WarnOnce(fmt::format("The compiler fails on {} as a whole, so it runs on {} in {} pieces.",
                                  draft.source->name, target_.Describe(), pieces.size()));
    }
    if (reason.empty()) return;
    if (setup_.options.disable_cpu_ep_fallback) {
      Fail(
          "CPU fallback is disabled, and {} cannot compile {} of {}: {} Allow the fallback to run only that on the "
          "CPU.",
          target_.Describe(), Enumerate(names, 20), draft.source->name, reason);
    }
    setup_.WarnOnce(
        fmt::format("Our CPU backend runs {}, which {} cannot compile; the rest of {} stays there. The cause: {}",
                    Enumerate(names, 20), target_.Describe(), draft.source->name, reason));
  }

  // Calls visit(draft, stage) for the stages on one side.
  void ForEachStage(bool on_cpu, auto visit) {
    for (size_t i = 0; i < cuts_.size(); ++i) {
      for (size_t stage = 0; stage < cuts_[i].graphs.size(); ++stage) {
        if (cuts_[i].program.stages[stage].on_cpu == on_cpu) visit(i, stage);
      }
    }
  }

  std::shared_ptr<qnn::Context> BuildHere(const Target& own, bool on_cpu, std::shared_ptr<qnn::Context> context,
                                          Blob& binary) {
    const bool is_shared = context != nullptr;
    ForEachStage(on_cpu, [&](size_t i, size_t stage) {
      const Target& target = on_cpu ? CpuTarget() : own;
      if (!context) context = std::make_shared<qnn::Context>(*target.backend, setup_.device.SettingsFor(target));
      const Watcher::Watch watch(*setup_.watcher, setup_.options.progress_after_s, [&](double seconds) {
        setup_.log.Warn("Still compiling {} after {:.0f} s; stage: finalizing on {}. {}", what_, seconds,
                        target.Describe(), ExplainSlowness(target, cuts_[i].program.stages[stage].largest_tensors));
      });
      const NamedGraph& named = cuts_[i].graphs[stage];
      const qnn::Profile profile(*target.backend, setup_.profile.level);
      const bool lend = target.backend->is_ours() && !purpose_.save;
      cuts_[i].SetPorts(stage, context->Add(*named.graph, named.names, named.compiler, lend, profile.handle));
      events_[i][stage] = profile.Read();
    });
    if (context && purpose_.save && !is_shared) binary = context->Binary();
    return context;
  }

  // Gathers the stages that are on the backend. Without a cache, or with no such stage, the key is zero.
  Digest GatherJob() {
    graphs_.clear();
    ForEachStage(false, [&](size_t i, size_t stage) { graphs_.push_back(&cuts_[i].graphs[stage]); });
    return graphs_.empty() || setup_.cache.folder.empty() ? Digest()
                                                          : KeyOfJob(target_, JobSettings(), profiling_, graphs_);
  }

  qnn::ContextSettings JobSettings() const {
    qnn::ContextSettings settings = setup_.device.SettingsFor(target_);
    settings.share_weights = purpose_.save && setup_.options.share_weights;
    return settings;
  }

  void Accept(JobResult result) {
    if (result.graphs.size() != graphs_.size()) Fail<InvalidBinary>("it holds another number of graphs");
    if (purpose_.load && !purpose_.shared_context) built_.context = LoadBinary(setup_, target_, result.binary);
    if (purpose_.save && !purpose_.shared_context) built_.binary = result.binary;
    auto graph = result.graphs.begin();
    ForEachStage(false, [&](size_t i, size_t stage) {
      cuts_[i].SetPorts(stage, std::move(graph->ports));
      events_[i][stage] = std::move(graph++->events);
    });
  }

  bool TakeFromCache(const Digest& key) {
    const bool found = setup_.cache.Read(key, [&](ByteReader& in) { Accept(GetJobResult(in)); });
    if (found) setup_.log.Info("Took {} from the cache in {}.", what_, TextOf(setup_.cache.folder));
    return found;
  }

  std::string Label() const {
    return fmt::format("{} at {} for {}", what_, DescribeShapes(drafts_[0].source->input_names, drafts_[0].inputs),
                       target_.chip.Describe());
  }

  void CompileAndCache(const Digest& key) {
    const auto has_stages = [](const Cut& cut) { return !cut.graphs.empty(); };
    const Stage& first = std::find_if(cuts_.begin(), cuts_.end(), has_stages)->program.stages[0];
    JobResult result =
        Compile(setup_, target_, EncodeJob(target_, JobSettings(), profiling_, graphs_), what_, first.largest_tensors);
    setup_.cache.Write(key, Label(), [&](ByteWriter& out) { Put(out, result); });
    Accept(std::move(result));
  }

  void CompileBinary() {
    const Digest key = GatherJob();
    if (graphs_.empty() || TakeFromCache(key)) return;
    // What ran out of time may compile under another limit.
    const Digest plan_key = Hash(fmt::format("late refusals {} {}", key.Hex(), setup_.options.compile_timeout_s));
    if (!setup_.cache.Read(plan_key, [&](ByteReader& in) { plan_ = GetPlan(in); })) {
      try {
        return CompileAndCache(key);
      } catch (const CompileFailure& failure) {
        if (std::ranges::any_of(drafts_, &Draft::is_adapted)) throw AdaptationFailure{failure};
        setup_.log.Warn("Compiling {} failed, so the nodes at fault are being sought. {}", what_, failure.what());
        for (size_t i = 0; i < drafts_.size(); ++i) {
          plan_[i] = Bisect(setup_, target_, drafts_[i], plan_[i], failure, graphs_.size() == 1);
        }
        setup_.cache.Write(plan_key, "late refusals of " + Label(), [&](ByteWriter& out) { PutPlan(out); });
      }
    }
    CutAll();
    const Digest second_key = GatherJob();
    if (graphs_.empty() || TakeFromCache(second_key)) return;
    try {
      CompileAndCache(second_key);
    } catch (const CompileFailure& failure) {
      Fail("Compiling {} for {} failed, although each part compiles alone. {}", what_, target_.Describe(),
           failure.what());
    }
  }

  void PutPlan(ByteWriter& out) const {
    for (const std::vector<Piece>& pieces : plan_) {
      PutEach(out, pieces, [&](const Piece& piece) {
        out.Put<uint64_t>(piece.end);
        out.PutText(piece.why_on_cpu);
      });
    }
  }

  Plan GetPlan(ByteReader& in) const {
    Plan plan;
    for (const Draft& draft : drafts_) {
      size_t end = 0;
      plan.push_back(GetEach(in, [&] {
        Piece piece{end, in.Get<uint64_t>(), in.GetText()};
        if (piece.end <= std::exchange(end, piece.end)) Fail<InvalidBinary>("its pieces are out of order");
        return piece;
      }));
      if (end != draft.steps.size()) Fail<InvalidBinary>("it does not cover the graph");
    }
    return plan;
  }

  Setup& setup_;
  const Target& target_;
  const std::vector<Draft>& drafts_;
  const Purpose& purpose_;
  std::string what_;
  qnn::Profiling profiling_;
  Plan plan_;
  std::vector<Cut> cuts_;
  std::vector<std::vector<qnn::Events>> events_;  // for each draft and stage
  std::vector<const NamedGraph*> graphs_;         // of the latest job
  Built built_;
};

}  // namespace

Built Build(Setup& setup, const Target& target, const std::vector<Draft>& drafts, const Purpose& purpose) {
  if (drafts.empty()) return {};
  std::vector<Draft> plain;
  try {
    return Builder(setup, target, drafts, purpose).Run();
  } catch (const AdaptationFailure& failure) {
    setup.WarnOnce(fmt::format("Compiling {} failed, so it is tried without the NPU rewrites. {}",
                               drafts[0].source->name, failure.cause.what()));
    // What ran out of time may compile under another limit.
    for (const Draft& draft : drafts) plain.push_back(PlainDraft(draft, target, setup, !failure.cause.timed_out));
  }
  return Builder(setup, target, plain, purpose).Run();
}

std::shared_ptr<qnn::Context> LoadBinary(Setup& setup, const Target& target, const Blob& binary,
                                         uint64_t spill_fill_bytes) {
  qnn::ContextSettings settings = setup.device.SettingsFor(target);
  settings.spill_fill_bytes = spill_fill_bytes;
  const qnn::Profile profile(*target.backend, setup.profile.level);
  // The copy for a restart is written while the backend loads.
  std::shared_future<std::function<Blob()>> parked;
  std::function<Blob()> reload;
  if (target.backend->kind == kHtp) {
    parked = std::async([&] { return SpillFile().Store(binary.view()); });
    reload = [parked] { return parked.get()(); };
  }
  auto context = std::make_shared<qnn::Context>(*target.backend, settings, binary, std::move(reload), profile.handle);
  if (parked.valid()) parked.wait();
  setup.device.Adopt(context);
  setup.profile.Append(profile.Read(), {}, false);
  return context;
}

}  // namespace hb
