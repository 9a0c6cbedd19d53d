#include "verify/comparison.h"

#include "ir/op_table.h"
#include "ir/work.h"

namespace hb {

Comparison::Comparison(std::unique_ptr<Graph> prepared, std::span<const InputTensor> given, std::string name,
                       const abi::ThreadPool* pool)
    : graph(std::move(prepared)),
      facts(*graph),
      inputs(given),
      stepper(*graph, facts.order, std::move(name), pool),
      ranges(graph->size()),
      depths_(graph->size()) {
  const auto scan = [&](Value node, StepTensor& tensor) {
    if (!node.quant()) ranges[node->id] = ScanRange(tensor.type.dtype, tensor.bytes.data(), node.count());
  };
  expected = stepper.Run(inputs, {.wrote = scan});
  LearnLeeways();
}

void Comparison::LearnLeeways() {
  constexpr double kQuickWork = 1e8;
  constexpr int kQuickDraws = 12, kSlowDraws = 6, kStepsBack = 6;
  std::vector<bool> has_ties(graph->size());
  Work work;
  for (Value node : facts.order) {
    has_ties[node->id] = HasTies(node);
    for (Value input : node->inputs) {
      depths_[node->id] = std::max(depths_[node->id], depths_[input->id] + (Has(node.op(), kMovesValues) ? 0 : 1));
      if (has_ties[input->id]) has_ties[node->id] = true;
    }
    work += WorkOf(node);
  }
  for (Value output : graph->outputs) {
    leeways_.push_back({depths_[output->id], NaturalScale(output, kStepsBack)});
    has_ties_.push_back(has_ties[output->id]);
  }
  draws_left_ = work.total() < kQuickWork ? kQuickDraws : kSlowDraws;
}

double Comparison::NaturalScale(Value value, int steps) const {
  using enum Op;
  // Among more sums than this, some will be of their usual size.
  constexpr int64_t kFewSums = 16;
  if (steps == 0 || value->inputs.empty()) return 0;
  const auto scale_of = [&](size_t operand) { return NaturalScale(value.input(operand), steps - 1); };
  const auto mean_of = [&](size_t operand) { return ranges[value.input(operand)->id].mean; };
  if (value.is(kSigmoid) || value.is(kSoftmax)) return 1;
  if (Has(value.op(), kMovesValues) || value.is(kCast)) return scale_of(0);
  if (value.is(kSelect)) return std::max(scale_of(1), scale_of(2));
  if (value.is(kConcat)) {
    double least = INFINITY;
    for (size_t part = 0; part < value->inputs.size(); ++part) least = std::min(least, scale_of(part));
    return least;
  }
  if (value.count() >= kFewSums) return 0;
  if (TermsOf(value) > 0) return std::sqrt(TermsOf(value)) * mean_of(0) * (value.is(kBlockMatMul) ? 0 : mean_of(1));
  if (value.is(kReduceSum) || value.is(kReduceMean)) {
    const double root = std::sqrt(value.input(0).count() / value.count());
    return value.is(kReduceSum) ? mean_of(0) * root : mean_of(0) / root;
  }
  if (value.is(kAdd) || value.is(kSub)) return std::max(scale_of(0), scale_of(1));
  if (value.is(kMul)) return std::max(scale_of(0) * mean_of(1), scale_of(1) * mean_of(0));
  return value.is(kTanh) || value.is(kRelu) || value.is(kClip) ? scale_of(0) : 0;
}

void Comparison::Disturb() {
  const auto widen = [&](const StepHooks& hooks, Difference Leeway::*spread) {
    try {
      for (const auto& [index, tensor] : stepper.Run(inputs, hooks)) {
        (leeways_[index].*spread).Widen(Measure(tensor.type, tensor.bytes.data(), expected[index].bytes.data()));
      }
    } catch (const InvalidArgument&) {
      // A disturbed index has left its range, so this draw shows nothing.
      return;
    }
  };
  widen(RandomRounding(ranges, random_), &Leeway::rounding);
  if (std::ranges::count(has_ties_, true) > 0) widen(RandomTies(ranges, depths_, random_), &Leeway::ties);
  --draws_left_;
}

Judgement Comparison::Judge(const HeldOutputs& got, double wanted) {
  std::vector<Measurement> measured;
  measured.reserve(expected.size());
  for (const auto& [index, tensor] : expected) {
    measured.push_back(Measure(tensor.type, got.at(index).bytes.data(), tensor.bytes.data()));
  }
  for (;; Disturb()) {
    Judgement worst;
    bool may_be_excused = false;
    for (size_t index = 0; index < measured.size(); ++index) {
      const double excess = Excess(measured[index], leeways_[index]);
      if (excess > worst.excess) worst = {excess, index, measured[index]};
      if (excess <= wanted) continue;
      may_be_excused =
          may_be_excused || has_ties_[index] || Excess(measured[index], leeways_[index].AtMostRounding()) <= wanted;
    }
    if (!may_be_excused || draws_left_ == 0) return worst;
  }
}

}  // namespace hb
