#include <cmath>

#include "cpu/quantized.h"

namespace hb::cpu {
namespace {

using enum Op;

Value AnyTensor(Trial& t, DType dtype) {
  const Shape shape = t.Chance(4) ? Shape{t.Between(1, 9000)} : Join(t.RandomShape(2, 5), {t.Between(1, 80)});
  const Value x = QuantizedInput(t, dtype, shape);
  return t.Chance(4) ? Transpose(x, t.RandomPerm(x.rank())) : x;
}

TEST(IntegerElementwise, ArithmeticBroadcasts) {
  const auto kernels = CheckGraphs(150, [](Trial& t) -> Values {
    const Value a = AnyTensor(t, AnyQuantizedType(t));
    Shape shape = Part(a.shape(), t.Between(0, a.rank()));
    for (int64_t& dim : shape) dim = t.Chance(3) ? 1 : dim;
    const Value b = QuantizedInput(t, a.dtype(), shape);
    return {Calibrated(t, a.dtype(), t.Pick({kAdd, kSub, kMul}), t.Chance() ? Values{a, b} : Values{b, a})};
  });
  EXPECT_EQ(Computing(kernels), (Kernels{"int8_elementwise", "int16_elementwise"}));
}

TEST(IntegerElementwise, ConversionsAndConcatenation) {
  const auto kernels = CheckGraphs(80, [](Trial& t) -> Values {
    const Value x = AnyTensor(t, AnyQuantizedType(t)), other = QuantizedInput(t, x.dtype(), x.shape());
    const Value joined = Calibrated(t, x.dtype(), kConcat, {x, other}, {{AttrKey::kAxis, t.Between(0, x.rank() - 1)}});
    return {joined, Calibrated(t, AnyQuantizedType(t), kConvert, {x}), Dequantize(x),
            Calibrated(t, AnyQuantizedType(t), kQuantize, {t.Input(x.shape())})};
  });
  EXPECT_EQ(Computing(kernels), (Kernels{"int8_elementwise", "int16_elementwise"}));
}

void ExpectSameBytes(const Trial& t) {
  const std::vector<Blob> expected = ReferenceOutputs(t);
  for (Isa isa : RunnableIsas()) {
    const auto engine = MakeEngine(MachineFor(isa));
    EXPECT_TRUE(RunPlan(*engine->Compile(*Clone(t.graph)), t)[0].view() == expected[0].view()) << NameOf(isa) << " on\n"
                                                                                               << ToString(t.graph);
  }
}

TEST(IntegerElementwise, QuantizeBreaksTiesAsTheStandardAndSaturates) {
  for (int seed = 0; seed < 20; ++seed) {
    Trial t(seed);
    const Element element = RandomElement(t, AnyQuantizedType(t));
    std::vector<double> values{1e30, -1e30, INFINITY, -INFINITY};
    for (int half = -600; half < 600; ++half) values.push_back(half * 0.5f * element.quant->scale());
    t.graph.outputs = {Quantize(t.InputOf({DType::kFloat32, {std::ssize(values)}}, values), element)};
    ExpectSameBytes(t);
  }
}

TEST(IntegerElementwise, UnaryChainsAreOneExactTable) {
  for (int seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const Value x = QuantizedInput(t, AnyByte(t), {t.Between(1, 3), t.Between(1, 700)});
    Value y = Calibrated(t, x.dtype(), t.Pick({kSigmoid, kTanh, kHardSwish, kGelu, kExp}), {x});
    if (t.Chance()) y = Calibrated(t, x.dtype(), kMul, {x, y});
    if (t.Chance()) y = Calibrated(t, AnyByte(t), kQuantize, {Abs(Dequantize(y) - 0.25)});
    t.graph.outputs = {y};
    ExpectSameBytes(t);
    EXPECT_EQ(KernelsOf(t), "int8_table");
  }
}

TEST(IntegerElementwise, ChainsKeepEveryRounding) {
  CheckFusions(100, [](Trial& t) {
    return RandomEpilogue(t, Calibrated(t, AnyQuantizedType(t), kConvert, {AnyTensor(t, AnyQuantizedType(t))}));
  });
}

}  // namespace
}  // namespace hb::cpu
