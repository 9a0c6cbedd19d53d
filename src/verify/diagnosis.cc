#include "verify/diagnosis.h"

#include "ir/work.h"
#include "verify/headroom.h"
#include "verify/region.h"

namespace hb {
namespace {

Values NodesOnBackend(const GraphFacts& facts, const Sides& sides) {
  Values nodes = facts.order;
  EraseIf(nodes, [&](Value node) { return !sides.IsOnBackend(node); });
  return nodes;
}

Values Chosen(const Values& nodes, const std::vector<bool>& is_chosen) {
  Values chosen;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (is_chosen[i]) chosen.push_back(nodes[i]);
  }
  return chosen;
}

Values SearchAmong(const Values& suspects, const SearchBudget& budget,
                   const std::function<bool(const Values&)>& is_right) {
  std::vector<int> kinds;
  for (Value node : suspects) kinds.push_back(static_cast<int>(node.op()));
  return Chosen(suspects, SmallestRegion(kinds, budget, [&](const std::vector<bool>& on_host) {
                  return is_right(Chosen(suspects, on_host));
                }));
}

std::string DescribeError(const Judgement& judgement, const std::vector<std::string>& output_names) {
  const Measurement& measured = judgement.measured;
  const std::string& name = output_names[judgement.output];
  if (measured.unequal > 0) {
    return fmt::format("{} of the {} elements of the output '{}' differ from the CPU's", measured.unequal,
                       measured.count, name);
  }
  return fmt::format("the output '{}' is {:.3g}% off the CPU's", name, measured.Error() * 100);
}

Refusal DescribeRange(Value value, const ValueRange& range, const std::vector<std::string>& input_names) {
  const std::string what = value.is(Op::kInput)
                               ? fmt::format("the input '{}'", input_names[value.attrs().Int(AttrKey::kIndex)])
                               : fmt::format("the result of '{}'", value.graph().NameOf(value));
  if (!range.is_finite()) {
    return {RefusalKind::kNotFinite, fmt::format("{} is not finite: it holds {}, which the backend does not keep", what,
                                                 range.has_nan ? "NaN" : "an infinity")};
  }
  const bool is_float = IsFloat(value.dtype());
  return {RefusalKind::kOverflow, fmt::format("{} reaches {:.3g}, which overflows {}", what, range.peak(),
                                              is_float ? "fp16's 65504" : "the backend's int32")};
}

}  // namespace

Mend MendOf(const Finding& finding, const GraphFacts& facts) {
  Mend mend{finding.why};
  for (Value node : finding.nodes) mend.nodes.push_back(facts.keys[node->id]);
  return mend;
}

double ShareOfBackend(const Values& nodes, const GraphFacts& facts, const Sides& sides) {
  Work part, all;
  for (Value node : nodes) part += WorkOf(node);
  for (Value node : NodesOnBackend(facts, sides)) all += WorkOf(node);
  return part.total() / std::max(all.total(), 1.0);
}

std::optional<RangeFinding> FindOutOfRange(const Comparison& comparison, const Sides& sides,
                                           const std::vector<std::string>& input_names, bool has_only_int32) {
  const auto is_out = [&](Value value) {
    return IsOutOfRange(value, comparison.ranges[value->id], comparison.facts, has_only_int32);
  };
  RangeFinding found;
  for (Value node : NodesOnBackend(comparison.facts, sides)) {
    const auto operand = std::ranges::find_if(node->inputs, is_out);
    const bool reads = operand != node->inputs.end();
    if (!reads && !is_out(node)) continue;
    found.nodes.push_back(node);
    if (!reads) found.sources.push_back(node);
    if (!found.first) found.first = reads ? *operand : node;
  }
  if (!found.first) return std::nullopt;
  found.why = DescribeRange(found.first, comparison.ranges[found.first->id], input_names);
  return found;
}

std::optional<Finding> FindLostPrecision(Comparison& comparison, const Sides& sides, const Judgement& judgement,
                                         const std::vector<std::string>& output_names) {
  constexpr SearchBudget kBudget{.trials = 128, .seconds = 30};
  // The backend errs more than plain rounding does, so the region must leave it room.
  constexpr double kWantedExcess = 0.4;
  const Values suspects = NodesOnBackend(comparison.facts, sides);
  const auto excess_with = [&](const Values& on_host, double wanted) -> double {
    std::vector<bool> is_in_fp16(comparison.graph->size());
    for (Value node : suspects) is_in_fp16[node->id] = true;
    for (Value node : on_host) is_in_fp16[node->id] = false;
    try {
      return comparison.Judge(comparison.stepper.Run(comparison.inputs, RoundingToFp16(is_in_fp16)), wanted).excess;
    } catch (const InvalidArgument&) {
      // Rounding has taken an index out of its range.
      return INFINITY;
    }
  };
  if (excess_with({}, 1) <= 1) return std::nullopt;
  return Finding{{RefusalKind::kLostPrecision, fmt::format("fp16 lacks the precision for their values, so that {}",
                                                           DescribeError(judgement, output_names))},
                 SearchAmong(suspects, kBudget, [&](const Values& on_host) {
                   return excess_with(on_host, kWantedExcess) <= kWantedExcess;
                 })};
}

Finding FindWrongNodes(Comparison& comparison, const Sides& sides, const Judgement& judgement,
                       const std::vector<std::string>& output_names,
                       const std::function<std::optional<HeldOutputs>(const Values&)>& run) {
  constexpr SearchBudget kBudget{.trials = 64, .seconds = 120};
  // A region that only just passes on these inputs would fail on the next.
  constexpr double kWantedExcess = 0.8;
  return {{RefusalKind::kWrongResult,
           fmt::format("the backend computes them wrongly, so that {}", DescribeError(judgement, output_names))},
          SearchAmong(NodesOnBackend(comparison.facts, sides), kBudget, [&](const Values& on_host) {
            const std::optional<HeldOutputs> got = run(on_host);
            return got && comparison.Judge(*got, kWantedExcess).excess <= kWantedExcess;
          })};
}

}  // namespace hb
