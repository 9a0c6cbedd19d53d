#include "verify/review.h"

#include <cstring>

#include "ir/fp16_range.h"
#include "verify/headroom.h"

namespace hb {
namespace {

// After this many mends the graph is plainly unfit for the backend.
constexpr size_t kMostMends = 16;

// A tensor that is not finite, or an input that is too large, may be a rare accident that reaches most of the graph.
// Then only the nodes that make it move, and a guard sends each such run to the CPU.
bool MovesForGood(const RangeFinding& found, const GraphFacts& facts, const Sides& sides) {
  constexpr double kMostOfGraph = 0.5;
  const bool is_own_overflow = found.why.kind == RefusalKind::kOverflow && !found.first.is(Op::kInput);
  return is_own_overflow || ShareOfBackend(found.nodes, facts, sides) <= kMostOfGraph;
}

class Reviewer {
 public:
  Reviewer(const GraphSource& source, Comparison& comparison, const InputLevels& levels, const RunArgs& args,
           Verdicts& verdicts, ExecutablePtr& executable, const std::function<void()>& on_disagreement)
      : source_(source),
        comparison_(comparison),
        levels_(levels),
        args_(args),
        verdicts_(verdicts),
        executable_(executable),
        on_disagreement_(on_disagreement) {}

  ReviewResult Run() {
    while (executable_->work().on_backend.total() > 0) {
      const Placement before = verdicts_.placement;
      sides_ = ChooseSides(*comparison_.graph, comparison_.facts, before);
      Examine();
      is_first_round_ = false;
      if (verdicts_.placement == before) break;
      Rebuild(before);
    }
    if (!result_.is_from_backend) result_.answer = comparison_.expected;
    return std::move(result_);
  }

 private:
  bool IsTerminated() const { return args_.pool && args_.pool->terminate && *args_.pool->terminate; }

  // It writes to the caller's buffers where it can, so that the run that is compared is like the others: those buffers
  // may be memory that is shared with the NPU.
  HeldOutputs RunOnBackend() const {
    HeldOutputs got;
    std::map<size_t, const void*> written;
    const RunArgs holding = RunArgsInto(comparison_.inputs, got, args_.pool);
    const auto output = [&](size_t index, const TensorType& type) {
      void* held = holding.output(index, type);
      void* direct = args_.output && type.count() > 0 ? args_.output(index, type) : nullptr;
      if (!direct || OverlapsAnInput(holding.inputs, direct, type.bytes())) return held;
      written[index] = direct;
      return direct;
    };
    std::optional<GuardTripped> tripped;
    executable_->Run({holding.inputs, output, args_.pool}, {.tripped = &tripped, .is_profiled = is_first_round_});
    for (const auto& [index, data] : written) std::memcpy(got[index].bytes.data(), data, got[index].bytes.size());
    return got;
  }

  // Changes the placement if the graph needs that.
  void Examine() {
    const std::optional<RangeFinding> out_of_range =
        FindOutOfRange(comparison_, sides_, source_.subgraph.input_names, source_.has_only_int32);
    if (out_of_range && !source_.is_strict) return MendRange(*out_of_range);

    HeldOutputs got = RunOnBackend();
    if (const Judgement judgement = comparison_.Judge(got); !judgement.agrees()) {
      on_disagreement_();
      return out_of_range ? Move(*out_of_range) : MendDisagreement(judgement);
    }
    if (is_first_round_) result_ = {std::move(got), true};
    if (const auto drift = FindDrift(comparison_, sides_, verdicts_.links, source_.subgraph.input_names))
      return Move(*drift);
    if (!UpdateProbes()) verdicts_.coverage.Add(levels_);
  }

  // Returns whether they changed.
  bool UpdateProbes() {
    std::set<Probe>& probes = verdicts_.placement.probes;
    const std::set<Probe> before = probes;
    for (Value node : comparison_.facts.order) {
      const Probe probe{comparison_.facts.keys[node->id], Probe::kNearZero};
      if (!probes.contains(probe) || comparison_.ranges[WatchedBy(node, probe.kind)->id].least >= kMinNormalFp16)
        continue;
      probes.erase(probe);
      verdicts_.idle_probes.insert(probe);
    }
    for (const Probe& probe : NeededProbes(comparison_, sides_)) {
      if (!verdicts_.idle_probes.contains(probe)) probes.insert(probe);
    }
    return probes != before;
  }

  void MendRange(const RangeFinding& found) {
    if (MovesForGood(found, comparison_.facts, sides_)) return Move(found);
    if (sides_.IsOnBackend(found.first)) return Move({found.why, found.sources});
    Diversion diversion = DiversionOf(found);
    try {
      HeldOutputs unused;
      executable_->Run(RunArgsInto(comparison_.inputs, unused, args_.pool), {.is_profiled = false});
      diversion.levels = levels_;
    } catch (const GuardTripped& tripped) {
      diversion.guard = tripped.what_tripped;
      diversion.is_for_finite = std::isfinite(tripped.value);
      // Inputs of new levels never reach a guard inside the graph.
      if (!found.first.is(Op::kInput) && !verdicts_.coverage.Covers(levels_)) diversion.levels = levels_;
    }
    verdicts_.diversions.push_back(std::move(diversion));
  }

  void MendDisagreement(const Judgement& judgement) {
    // One frame of silence must not cost a model the backend for good.
    constexpr double kMostOfKnownGraph = 0.5, kMostOfNewGraph = 0.9;
    const std::vector<std::string>& names = source_.subgraph.output_names;
    const std::optional<Finding> lost = FindLostPrecision(comparison_, sides_, judgement, names);
    if (!lost) {
      return Move(
          FindWrongNodes(comparison_, sides_, judgement, names, [&](const Values& on_host) { return Try(on_host); }));
    }
    const double most = verdicts_.coverage.agreed.empty() ? kMostOfNewGraph : kMostOfKnownGraph;
    if (source_.is_strict || ShareOfBackend(lost->nodes, comparison_.facts, sides_) <= most) return Move(*lost);
    verdicts_.diversions.emplace_back(DiversionOf(*lost)).levels = levels_;
  }

  Diversion DiversionOf(const Finding& finding) const {
    return {{finding.why, NamesOfNodes(finding.nodes)}, MendOf(finding, comparison_.facts).nodes};
  }

  std::optional<HeldOutputs> Try(const Values& on_host) const {
    Placement placement = verdicts_.placement;
    placement.is_trial = true;
    for (const HostPart& part : sides_.host_parts)
      placement.mends.push_back(MendOf({part.why, part.nodes}, comparison_.facts));
    placement.mends.push_back(MendOf({{RefusalKind::kWrongResult}, on_host}, comparison_.facts));
    HeldOutputs got;
    std::optional<GuardTripped> tripped;
    try {
      source_.build(placement, true)
          ->Run(RunArgsInto(comparison_.inputs, got, args_.pool), {.tripped = &tripped, .is_profiled = false});
    } catch (const CompileInterrupted&) {
      throw;
    } catch (const Error&) {
      if (IsTerminated()) throw;
      return std::nullopt;
    }
    return got;
  }

  void Move(const Finding& finding) {
    if (source_.is_strict) {
      Fail("With verify=strict, {} may not run {} of {}: {}. verify=on moves such nodes to the host.", source_.target,
           QuoteNames(NamesOfNodes(finding.nodes)), source_.subgraph.name, finding.why.text);
    }
    std::vector<Mend>& mends = verdicts_.placement.mends;
    mends.push_back(
        MendOf({finding.why, mends.size() < kMostMends ? finding.nodes : comparison_.facts.order}, comparison_.facts));
  }

  // If the new pieces do not compile, the host takes them all.
  void Rebuild(const Placement& before) {
    Placement& placement = verdicts_.placement;
    try {
      executable_ = source_.build(placement, false);
    } catch (const CompileInterrupted&) {
      throw;
    } catch (const Error& error) {
      const bool is_for_probes = placement.mends == before.mends;
      Move({{RefusalKind::kWrongResult, fmt::format("the graph fails to compile with the {} that it needs ({})",
                                                    is_for_probes ? "probes" : "mends", error.what())},
            comparison_.facts.order});
      executable_ = source_.build(placement, false);
    }
  }

  const GraphSource& source_;
  Comparison& comparison_;
  const InputLevels& levels_;
  const RunArgs& args_;
  Verdicts& verdicts_;
  ExecutablePtr& executable_;
  const std::function<void()>& on_disagreement_;
  Sides sides_;
  bool is_first_round_ = true;
  ReviewResult result_;
};

}  // namespace

ReviewResult Review(const GraphSource& source, Comparison& comparison, const InputLevels& levels, const RunArgs& args,
                    Verdicts& verdicts, ExecutablePtr& executable, const std::function<void()>& on_disagreement) {
  return Reviewer(source, comparison, levels, args, verdicts, executable, on_disagreement).Run();
}

Placement PlanAhead(const GraphSource& source, const Comparison& comparison, Placement placement) {
  Sides sides = ChooseSides(*comparison.graph, comparison.facts, placement);
  if (const auto found = FindOutOfRange(comparison, sides, source.subgraph.input_names, source.has_only_int32)) {
    if (source.is_strict || !MovesForGood(*found, comparison.facts, sides)) return placement;
    placement.mends.push_back(MendOf(*found, comparison.facts));
    sides = ChooseSides(*comparison.graph, comparison.facts, placement);
  }
  placement.probes.merge(NeededProbes(comparison, sides));
  return placement;
}

}  // namespace hb
