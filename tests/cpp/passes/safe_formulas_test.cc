// The safe spellings keep a formula's value, and keep every value inside it within fp16's range.
#include "passes/simplify/safe_formulas.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ir/formulas.h"
#include "ir/fp16_range.h"
#include "passes/before_after.h"

namespace hb {
namespace {

using enum Op;

void Respell(Graph& graph) {
  for (const Rewrites& rules : {SafeNorms(), SafeExponentials(), SafeRoots()}) ApplyRewrites(graph, rules);
}

// The largest magnitude that any node of the graph takes for the sample's inputs.
double PeakInside(const Sample& s) {
  double peak = 0;
  const std::unique_ptr<Graph> graph = Clone(s.graph);
  Transform(*graph, [&](Value node, Values inputs) {
    if (node.is(kInput)) return graph->Const(node.type(), s.inputs[node.attrs().Int(AttrKey::kIndex)]);
    if (node.is_constant()) return node;
    Value result = CloneWith(node, std::move(inputs));
    for (const double value : ReadDoubles(result)) peak = std::max(peak, std::abs(value));
    return result;
  });
  return peak;
}

Value Mean(Value x, const Ints& axes) { return Reduce(kReduceMean, x, axes); }
Value Sum(Value x, const Ints& axes = {1}) { return Reduce(kReduceSum, x, axes); }
Value Square(Value x) { return x * x; }
Value Standardized(Value centered, const Ints& axes) { return centered / Sqrt(Mean(Square(centered), axes) + 1e-5); }

struct Formula {
  const char* name;
  double level;  // the input's values lie within half of this
  Op becomes;
  Value (*build)(Value x);
  Shape shape = {2, 6, 6};
};

TEST(SafeFormulas, KeepTheValueAndStayInRange) {
  const Formula formulas[] = {
      {"channel first", 2000, kLayerNorm, [](Value x) { return Standardized(x - Mean(x, {1}), {1}); }},
      {"centered along another axis", 2000, kRmsNorm, [](Value x) { return Standardized(x - Mean(x, {2}), {1}); }},
      {"centered on a clamped mean", 2000, kRmsNorm, [](Value x) { return Standardized(x - Relu(Mean(x, {1})), {1}); }},
      {"centered on the sum", 2000, kRmsNorm, [](Value x) { return Standardized(x - Sum(x), {1}); }},
      {"a long row", 2000, kReduceMax, [](Value x) { return x / Sqrt(Sum(x * x)); }, {1, 70000}},
      {"a large term", 2000, kReduceMax, [](Value x) { return x / (Sqrt(Sum(x * x) * 3 + 500) * 2 + 700); }},
      {"a large floor", 2000, kReduceMax, [](Value x) { return x / (Max(Sqrt(Max(Sum(x * x), 1e6)) + 9, 1400) + 3); }},
      {"lengths that divide the columns", 2000, kReduceMax,
       [](Value x) {
         return x / Reshape(Sqrt(Sum(x * x)), {2, 6, 1});
       }},
      {"variance", 400, kReduceMean,
       [](Value x) {
         Value y = x * 0.5 + 300;
         return Mean(Square(y), {1}) - Square(Mean(y, {1}));
       }},
      {"cosine", 2000, kReduceMax,
       [](Value x) {
         Value y = Slice(x, 0, 0, 1) + 300;
         return Sum(x * y) / Max(Sqrt(Sum(y * y)) * Sqrt(Sum(x * x)), 2e6);
       }},
      {"hypotenuse", 2000, kMax, [](Value x) { return Make(kRsqrt, {Square(x) + Square(x + 50) + 1e4}); }},
      {"mean by a sum", 60000, kReduceMean,
       [](Value x) {
         return Sum(Abs(x), {1, 2}) / 36;
       }},
      {"softplus", 60, kSoftplus, [](Value x) { return Log(Exp(x) * 3 + 5); }},
      {"log of a share", 60, kSoftplus, [](Value x) { return Log(Exp(x) / (Exp(x) + Exp(x * 0.5))); }},
      {"softmax", 60, kSoftmax,
       [](Value x) {
         Value e = Exp(x);
         return e / Max(Sum(e) + 100, 1e4);
       }},
      {"swish", 60, kSigmoid, [](Value x) { return x / (Exp(-x) + 2); }},
  };
  for (const Formula& formula : formulas) {
    SCOPED_TRACE(formula.name);
    Sample s;
    Value result = formula.build(s.Input(formula.shape) * formula.level);
    s.graph.outputs = {result};
    EXPECT_GT(PeakInside(s), kMaxFp16);
    ExpectSameAfter(s, result, 0, Respell);
    EXPECT_LE(PeakInside(s), kMaxFp16) << ToString(s.graph);
    EXPECT_GT(CountOf(s.graph, formula.becomes), 0) << ToString(s.graph);
  }
}

TEST(SafeFormulas, LeaveSafeOnesAlone) {
  Sample s;
  Value x = s.Input({2, 6, 6});
  s.graph.outputs = {LogSumExp(x, {1}), Log(Exp(-Abs(x)) + 1), Sqrt(Sum(Abs(x))), Sum(x) / 5};
  const std::string before = ToString(s.graph);
  Respell(s.graph);
  EXPECT_EQ(ToString(s.graph), before);
}

}  // namespace
}  // namespace hb
