#include "verify/saving.h"

#include "ir/elements.h"
#include "verify/headroom.h"

namespace hb {
namespace {

// How inputs are made up. The first kind that the model takes, and keeps finite, is used.
enum class Seeding : uint8_t { kSignedAndOnes, kPositiveAndOnes, kPositiveAndZeros };

// Noise whose peak is about `peaks[i]` in each float input. Integers are ones or zeros, which suit masks and indices.
// The last inputs of a padded graph are `feeds`.
class SeededInputs {
 public:
  SeededInputs(const InputSpecs& specs, std::span<const Blob> feeds, Seeding seeding,
               const std::vector<double>& peaks) {
    std::minstd_rand random;
    const auto draw = [&] { return static_cast<double>(random()) / std::minstd_rand::max(); };
    for (const auto& [type, value] : specs) {
      std::byte* bytes = data_.emplace_back(type.bytes()).data();
      for (int64_t i = 0; i < type.count(); ++i) {
        const double noise =
            seeding == Seeding::kSignedAndOnes ? (draw() + draw() + draw()) / 1.5 - 1 : 0.1 + 0.9 * draw();
        const double integer = seeding == Seeding::kPositiveAndZeros ? 0 : 1;
        StoreElement(type.dtype, bytes, i, IsFloat(type.dtype) ? noise * peaks[tensors.size()] : integer);
      }
      tensors.push_back({type.dtype, type.shape, value ? static_cast<const void*>(value->data()) : bytes});
    }
    for (size_t i = 0; i < feeds.size(); ++i) tensors[specs.size() - feeds.size() + i].data = feeds[i].data();
  }

  std::vector<InputTensor> tensors;

 private:
  std::vector<std::vector<std::byte>> data_;
};

class SavingPlanner {
 public:
  SavingPlanner(const GraphSource& source, const InputSpecs& specs, Verdicts verdicts, Diagnostics& diagnostics)
      : source_(source), specs_(specs), verdicts_(std::move(verdicts)), diagnostics_(diagnostics) {
    constexpr double kUsualPeak = 3;
    for (size_t i = 0; i < specs.size(); ++i) {
      double peak = 0;
      if (i < verdicts_.coverage.agreed.size()) {
        for (const InputLevel& level : verdicts_.coverage.agreed[i]) peak = std::max(peak, level.peak);
      }
      peaks_.push_back(peak > 0 && peak < kFp16Limit ? peak : kUsualPeak);
    }
  }

  SavingPlan Run() {
    if (!Seed()) {
      if (verdicts_.coverage.agreed.empty()) WarnOfNoComparison("it rejects made-up inputs");
      return {WithDiversionsMended()};
    }
    if (verdicts_.coverage.agreed.empty() && verdicts_.diversions.empty()) CompareOnSeededInputs();
    SavingPlan plan{WithDiversionsMended()};
    MendLikelyDrift(plan.placement);
    plan.input_limits = FindLimits(plan.placement);
    return plan;
  }

 private:
  // Returns false if the model takes none of the kinds.
  bool Seed() {
    for (const Seeding seeding : {Seeding::kSignedAndOnes, Seeding::kPositiveAndOnes, Seeding::kPositiveAndZeros}) {
      comparison_.reset();
      inputs_.emplace(specs_, source_.subgraph.full_feeds, seeding_ = seeding, peaks_);
      try {
        comparison_.emplace(source_.prepare(), inputs_->tensors, source_.subgraph.name, nullptr);
      } catch (const InvalidArgument&) {
        continue;
      }
      if (std::ranges::none_of(comparison_->ranges, &ValueRange::has_nan)) break;
    }
    return comparison_.has_value();
  }

  void WarnOfNoComparison(std::string_view why) {
    diagnostics_.WarnOnce(
        fmt::format("The answers of {} are not compared with the CPU's, since {}. `hexbridge compile "
                    "--input` compares them on your samples.",
                    source_.subgraph.name, why));
  }

  void CompareOnSeededInputs() {
    diagnostics_.WarnOnce(
        "The context model is compared with the CPU on seeded inputs alone, which may be unlike real ones. Give "
        "samples "
        "to `hexbridge compile --input`, or run the model on them first with the same cache.");
    ExecutablePtr executable;
    try {
      executable = source_.build(verdicts_.placement, false);
    } catch (const CompileInterrupted&) {
      throw;
    } catch (const Error& error) {
      return WarnOfNoComparison(fmt::format("it cannot run here ({})", error.what()));
    }
    InputLevels levels;
    for (size_t i = 0; i < specs_.size(); ++i) {
      const TensorType& type = specs_[i].type;
      levels.emplace_back(ScanRange(type.dtype, inputs_->tensors[i].data, type.count()), IsFloat(type.dtype));
    }
    Review(source_, *comparison_, levels, {}, verdicts_, executable, [] {});
  }

  // A context model has no CPU to send a run to, so the nodes that were at fault in such runs move for good.
  Placement WithDiversionsMended() const {
    Placement placement = verdicts_.placement;
    for (const Diversion& diversion : verdicts_.diversions)
      placement.mends.push_back({diversion.cause.why, diversion.nodes});
    return placement;
  }

  void MendLikelyDrift(Placement& placement) {
    // The feeds of a padded graph are no inputs of the model, and do not make it look stateful.
    if (specs_.size() - source_.subgraph.full_feeds.size() < 2) return;
    const std::set<StateLink> links = LikelyLinks(*comparison_->graph);
    // A guess is no ground for failing a strict session.
    while (!source_.is_strict) {
      const Sides sides = ChooseSides(*comparison_->graph, comparison_->facts, placement);
      const std::optional<Finding> drift = FindDrift(*comparison_, sides, links, source_.subgraph.input_names);
      if (!drift) return;
      placement.mends.push_back(MendOf(*drift, comparison_->facts));
    }
  }

  // The first node that overflows with no guard on it, when the inputs have these peaks.
  Value FirstUnguardedOverflow(const std::vector<double>& peaks, const Sides& sides, const Placement& placement) {
    const GraphFacts& facts = comparison_->facts;
    const Values& outputs = comparison_->graph->outputs;
    Value first;
    const auto look = [&](Value node, StepTensor& tensor) {
      if (first || !sides.IsOnBackend(node) || !IsFloat(node.dtype()) || facts.is_mask[node->id]) return;
      if (std::ranges::count(outputs, node) > 0 || placement.probes.contains({facts.keys[node->id], Probe::kOverflow}))
        return;
      if (ScanRange(tensor.type.dtype, tensor.bytes.data(), node.count()).peak() > kFp16Limit) first = node;
    };
    try {
      comparison_->stepper.Run(SeededInputs(specs_, source_.subgraph.full_feeds, seeding_, peaks).tensors,
                               {.wrote = look});
    } catch (const InvalidArgument&) {
      // An index has left its range, which has a guard of its own.
      return {};
    }
    return first;
  }

  // Each input is raised by itself if there are few. The limit is the last doubling at which nothing overflows, but
  // never less than twice the size that was compared.
  std::vector<SlotGuard> FindLimits(const Placement& placement) {
    constexpr size_t kFewInputs = 4;
    constexpr int kMostDoublings = 31;
    const Sides sides = ChooseSides(*comparison_->graph, comparison_->facts, placement);
    std::vector<int32_t> floats;
    for (Value input : comparison_->graph->Inputs()) {
      const auto index = static_cast<int32_t>(input.attrs().Int(AttrKey::kIndex));
      const bool is_feed = index + source_.subgraph.full_feeds.size() >= specs_.size();
      if (IsFloat(input.dtype()) && !is_feed && !comparison_->facts.is_mask[input->id]) floats.push_back(index);
    }
    std::vector<SlotGuard> limits;
    const size_t group_size = floats.size() <= kFewInputs ? 1 : floats.size();
    for (size_t first = 0; first < floats.size(); first += group_size) {
      const std::span<const int32_t> group = std::span(floats).subspan(first, group_size);
      Value culprit;
      int safe = 0, unsafe = kMostDoublings + 1;
      while (unsafe - safe > 1) {
        const int doublings = (safe + unsafe) / 2;
        std::vector<double> peaks = peaks_;
        for (const int32_t index : group) peaks[index] = std::min(std::ldexp(peaks[index], doublings), kFp16Limit);
        const Value found = FirstUnguardedOverflow(peaks, sides, placement);
        (found ? unsafe : safe) = doublings;
        if (found) culprit = found;
      }
      for (const int32_t index : culprit ? group : std::span<const int32_t>()) {
        const double limit = std::ldexp(peaks_[index], std::max(safe, 1));
        limits.push_back({index,
                          {fmt::format("the input '{}'", source_.subgraph.input_names[index]),
                           fmt::format("beyond {:.3g} the result of '{}' may overflow fp16", limit,
                                       comparison_->graph->NameOf(culprit)),
                           -limit, limit}});
      }
    }
    return limits;
  }

  const GraphSource& source_;
  const InputSpecs& specs_;
  Verdicts verdicts_;
  Diagnostics& diagnostics_;
  std::vector<double> peaks_;  // for each input
  Seeding seeding_{};
  std::optional<SeededInputs> inputs_;
  std::optional<Comparison> comparison_;
};

}  // namespace

SavingPlan PlanForSaving(const GraphSource& source, const InputSpecs& specs, Verdicts verdicts,
                         Diagnostics& diagnostics) {
  return SavingPlanner(source, specs, std::move(verdicts), diagnostics).Run();
}

}  // namespace hb
