// The room that masks are given in fp16. The emulator keeps an overflow finite, so only the graph can show it.
#include "passes/htp/workarounds/masks.h"

#include "ir/fp16_range.h"
#include "passes/before_after.h"
#include "passes/htp/workarounds/workarounds.h"
#include "passes/legalize/retype.h"

namespace hb {
namespace {

// Every other element is masked, by `depth`.
Value MaskBySelect(Sample& s, double depth) {
  Value hidden = Less(s.Input({4, 8}), Tensor(s.graph, {DType::kFloat32, {8}}, {1, -1, 1, -1, 1, -1, 1, -1}));
  return Select(hidden, Scalar(s.Input(Shape{1}), depth), 0);
}

void FitForHtp(Graph& graph) {
  ApplyRewrites(graph, AvoidHtpFaults());
  LeaveRoomBelowMasks(graph);
}

// The lowest of the values of `x` for the sample's inputs.
double LowestOf(const Sample& s, Value x) {
  const std::function<Value(Value)> folded = [&](Value node) {
    if (node.is(Op::kInput)) return node.graph().Const(node.type(), s.inputs[node.attrs().Int(AttrKey::kIndex)]);
    Values inputs = node->inputs;
    for (Value& input : inputs) input = folded(input);
    return node.is_constant() ? node : CloneWith(node, std::move(inputs));
  };
  return std::ranges::min(ReadDoubles(folded(x)));
}

TEST(Masks, TheScoresOfASoftmaxKeepClearOfTheEndOfFp16) {
  using Build = Value (*)(Sample&);
  for (const Build mask : std::initializer_list<Build>{
           [](Sample& s) { return MaskBySelect(s, -3e38); },
           [](Sample& s) { return MaskBySelect(s, -kMaxFp16); },
           [](Sample& s) { return MaskBySelect(s, 1) * -3e38; },
           [](Sample& s) { return MaskBySelect(s, 1) * -1e6; },
           [](Sample& s) { return MaskBySelect(s, -1e9) + MaskBySelect(s, -1e9); },
           [](Sample& s) {
             return PadAxis(s.Input({4, 6}), 1, 2, 0, -INFINITY);
           },
       }) {
    Sample s;
    ExpectSameAfter(s, Softmax(s.Input({4, 8}) + mask(s), 1), 0, FitForHtp);
    const double lowest = LowestOf(s, s.graph.outputs[0].input(0));
    EXPECT_GT(lowest, -0.76 * kMaxFp16) << ToString(s.graph);
    EXPECT_LT(lowest, -0.25 * kMaxFp16) << ToString(s.graph);
  }
}

TEST(Masks, AFactorStaysFiniteInANarrowedGraph) {
  Sample s;
  s.graph.outputs = {MaskBySelect(s, 1) * -3e38};
  RetypeInside(s.graph, [](DType dtype) { return dtype == DType::kFloat32 ? DType::kFloat16 : dtype; });
  EXPECT_EQ(LowestOf(s, s.graph.outputs[0]), -kMaxFp16);
}

TEST(Masks, OtherReadersKeepTheLowestNumber) {
  Sample s;
  Value mask = MaskBySelect(s, -3e38);
  s.graph.outputs = {Softmax(s.Input({4, 8}) + mask, 1), mask};
  FitForHtp(s.graph);
  EXPECT_EQ(LowestOf(s, s.graph.outputs[1]), -kMaxFp16);
}

TEST(Masks, TheTestForAWhollyMaskedRowSharesTheSmallerMask) {
  Sample s;
  Value hidden = Less(s.Input({2, 8}), Tensor(s.graph, {DType::kFloat32, {2, 1}}, {1, 0}));
  Value x = s.Input({2, 8}), mask = Select(hidden, Scalar(x, -INFINITY), 0);
  Value is_empty = Equal(Reduce(Op::kReduceMax, mask, {1}), -INFINITY);
  ExpectSameAfter(s, Select(is_empty, 0, Softmax(x + mask, 1)), 0, FitForHtp);
  EXPECT_EQ(CountOf(s.graph, Op::kSelect), 2);
}

}  // namespace
}  // namespace hb
