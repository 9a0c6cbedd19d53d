// Loops that stay loops: kLoop and kLoopResult, compared with their reference kernels.
#include "ir/loop.h"

#include "base/error.h"
#include "cpu/trial.h"

namespace hb::cpu {
namespace {

// Rounding errors are carried from round to round.
constexpr Tolerance kLoopSums{.of_largest = 1e-5, .absolute = 2e-6};

// A recurrent cell with two states, a scanned operand, constant weights and an invariant. Odd and even counts of rounds
// matter, because the states alternate between two buffers.
Values RandomRecurrence(Trial& t) {
  const int64_t rounds = t.Between(1, 6), batch = t.Pick({1, 3, 40}), width = t.Pick({1, 5, 70});
  const Shape shape{batch, width};
  const Value sequence =
      t.Chance() ? t.Input(Shape{rounds, batch, width}) : Transpose(t.Input(Shape{batch, rounds, width}), {1, 0, 2});
  const Value first_hidden = t.Chance() ? t.Input(shape) : t.Weights(shape), first_cell = Relu(t.Input(shape));
  const Value weights = t.Weights(Shape{width, width}, 1.0 / width), gain = Sigmoid(t.Input(Shape{width}));

  const LoopBuilder loop(t.graph, {first_hidden, first_cell}, {sequence});
  const Value round = loop.arguments[0], hidden = loop.arguments[1], cell = loop.arguments[2], x = loop.arguments[3];
  Value next_cell = cell * gain + Tanh(MatMul(hidden, weights) + x);
  if (t.Chance()) next_cell = next_cell + Cast(round, DType::kFloat32) * 0.125;
  const Value next_hidden = t.Chance() ? Tanh(next_cell) : Softmax(next_cell, 0);
  Values results = loop.Finish(rounds, {next_hidden, next_cell, next_hidden, Transpose(next_cell, {1, 0})});

  // All results share one buffer, so a node that works in place on one must leave the others alone.
  if (t.Chance()) results[0] = Relu(results[0]) * 2;
  if (t.Chance()) results[1] = results[1] + first_cell;
  if (t.Chance(3)) results.erase(results.begin() + t.Between(0, 3));
  return results;
}

TEST(Loop, RunsARecurrentCell) { EXPECT_TRUE(CheckGraphs(120, RandomRecurrence, kLoopSums).contains("loop")); }

// A body that computes nothing has only copies, which must not overwrite a state before it is read.
Values RandomShuffle(Trial& t) {
  const int64_t rounds = t.Between(1, 5);
  const TensorType type(t.Pick({DType::kFloat32, DType::kUInt8, DType::kInt16, DType::kInt64}),
                        t.RandomShape(static_cast<int>(t.Between(0, 2)), 7));
  const Value invariant = t.Input(type), constant = t.Weights(type);
  const Values states{t.Input(type), t.Input(type), t.Weights(type)};
  const LoopBuilder loop(t.graph, states, {t.Input({type.dtype, Join({rounds}, type.shape)})});
  const Values& arguments = loop.arguments;
  Values results;
  for (int i = 0; i < 5; ++i) {
    results.push_back(t.Pick({arguments[1], arguments[2], arguments[3], arguments[4], invariant, constant}));
  }
  results.push_back(arguments[0]);
  return loop.Finish(rounds, results);
}

TEST(Loop, StatesMayBeSwappedKeptOrIgnored) {
  EXPECT_TRUE(CheckGraphs(150, RandomShuffle, {.of_largest = 0}).contains("loop"));
}

// The inner loop scans a slice of the outer one's operand, and reads the outer round's number as an invariant.
Values RandomNestedLoops(Trial& t) {
  const int64_t outer_rounds = t.Between(1, 4), inner_rounds = t.Between(1, 4), width = t.Pick({1, 9, 33});
  const Value weights = t.Weights(Shape{width, width}, 1.0 / width), start = t.Input(Shape{2, width});
  const LoopBuilder outer(t.graph, {start}, {t.Input(Shape{outer_rounds, inner_rounds, 2, width})});
  const Value shift = Cast(outer.arguments[0], DType::kFloat32) * 0.25;
  const LoopBuilder inner(t.graph, {outer.arguments[1]}, {outer.arguments[2]});
  const Value next = Tanh(MatMul(inner.arguments[1], weights) + inner.arguments[2] - shift);
  const Values inner_results = inner.Finish(inner_rounds, {next, next * 3});
  return outer.Finish(outer_rounds, {inner_results[0] + outer.arguments[1] * 0.5, inner_results[1]});
}

TEST(Loop, MayHoldALoop) { EXPECT_TRUE(CheckGraphs(40, RandomNestedLoops, kLoopSums).contains("loop")); }

TEST(Loop, AnErrorInALaterRoundFailsTheRun) {
  Trial t(0);
  const Value table = t.Input(Shape{3, 4});
  const LoopBuilder loop(t.graph, {}, {});
  t.graph.outputs = loop.Finish(4, {Gather(table, loop.arguments[0], 0)});
  EXPECT_THROW(KernelsOf(t), InvalidArgument);
}

}  // namespace
}  // namespace hb::cpu
