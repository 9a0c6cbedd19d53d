// Elementwise operators, conversions, norms and reductions.
#include <cmath>

#include "cpu/trial.h"
#include "ir/op_table.h"
#include "ir/rewrite.h"

namespace hb::cpu {
namespace {

using enum Op;

const std::vector<double> kSpecial{0,  -0.0, 1,    -1,   0.5, 2.5,  -3.5,     1e-20,     -1e-6,
                                   30, -30,  88.5, -100, 1e5, 3e38, INFINITY, -INFINITY, NAN};

Value Special(Trial& t, const Shape& shape) { return t.InputOf({DType::kFloat32, shape}, kSpecial); }

TEST(Elementwise, UnaryFunctionsAreAccurateEverywhere) {
  for (Op op : OpsWith(kElementwise)) {
    if (Def(op).max_inputs != 1 || Has(op, kDeclaresType) || op == kNot) continue;
    SCOPED_TRACE(Def(op).name);
    const Attrs attrs{{AttrKey::kAlpha, 0.7}, {AttrKey::kMinValue, -1.0}, {AttrKey::kMaxValue, 2.0}};
    const auto kernels = CheckGraphs(3,
                                     [&](Trial& t) -> Values {
                                       Values inputs{Special(t, {std::ssize(kSpecial)}), t.Input(Shape{999}, 1),
                                                     t.Input(Shape{999}, 8), t.Input(Shape{99}, 80)};
                                       // At minus infinity the formula of GELU gives NaN, and the kernel gives the
                                       // limit.
                                       if (op == kGelu) inputs[0] = Max(inputs[0], -3e38);
                                       for (Value& x : inputs) x = Make(op, {x}, attrs);
                                       return inputs;
                                     },
                                     {0, op == kSigmoid ? 1e-5 : 1e-6, op == kGelu || op == kHardSwish ? 4e-7 : 2e-38});
    EXPECT_EQ(kernels, std::set<std::string>{"elementwise"});
  }
}

TEST(Elementwise, SinesOfWideAngles) {
  CheckGraphs(2,
              [](Trial& t) -> Values {
                const Value x = t.Input(Shape{999}, 60000);
                return {Make(kSin, {x}), Make(kCos, {x})};
              },
              {3e-7});
}

TEST(Elementwise, SiluIsOneInstructionUnlessItsGateIsShared) {
  CheckGraphs(12, [](Trial& t) -> Values {
    const Value input = t.Input(Shape{7, 100}, 9), x = t.Chance() ? input : input * 0.5, gate = Sigmoid(x);
    const Value silu = t.Chance() ? x * gate : gate * x;
    return {t.Pick({silu, silu + gate, silu * x - Abs(x), gate * gate})};
  });
}

TEST(Elementwise, BinaryOperatorsOnAllPairsOfSpecialValues) {
  for (Op op : OpsWith(kElementwise)) {
    if (Def(op).max_inputs != 2 || op >= kAnd) continue;
    SCOPED_TRACE(Def(op).name);
    const int64_t count = std::ssize(kSpecial);
    CheckGraphs(1,
                [&](Trial& t) -> Values {
                  return {Make(op, {Special(t, {count, 1}), Special(t, {count})})};
                },
                {0, 1e-6});
  }
}

// A random web of views, broadcasts and shared values. Those are where a plan could overwrite what it still needs.
Values RandomWeb(Trial& t) {
  const Shape shape = t.Chance(6) ? Shape{3, 90, 70} : t.RandomShape(t.Between(0, 4), 9);
  const int rank = static_cast<int>(shape.size());
  Values values{t.Input(shape)};
  const auto old = [&] { return t.Chance() ? values.back() : values[t.Between(0, values.size() - 1)]; };
  const auto fresh = [&] {
    Shape narrow = shape;
    for (int64_t& dim : narrow) dim = t.Chance(3) ? 1 : dim;
    const Ints perm = t.RandomPerm(rank);
    return Transpose(t.Input(Permute(narrow, Inverse(perm))), perm);
  };
  for (int64_t left = t.Between(1, 40); left > 0; --left) {
    const Value a = old(), b = t.Chance(3) ? fresh() : old();
    const int axis = rank > 0 ? t.Between(0, rank - 1) : 0;
    switch (t.Between(0, rank > 0 ? 8 : 4)) {
      // clang-format off
      case 0: values.push_back((a + b) * 0.5); break;
      case 1: values.push_back(b * a); break;
      case 2: values.push_back(Tanh(Max(a, b))); break;
      case 3: values.push_back(Select(Or(Less(fresh(), 0), Not(t.Input({DType::kBool, shape}))), a, b)); break;
      case 4: values.push_back(Make(kSin, {b - a})); break;
      case 5: values.push_back(Slice(a, axis, shape[axis] - 1, -1, -1)); break;
      case 6: values.push_back(Reshape(Transpose(a, t.RandomPerm(rank)), shape)); break;
      case 7: values.push_back(Slice(Concat({old(), a}, axis), axis, 1, 2 * shape[axis], 2)); break;
      default: values.push_back(Softmax(a, axis));
        // clang-format on
    }
  }
  return {values.back(), old(), old()};
}

TEST(Elementwise, RandomWebs) { CheckGraphs(400, RandomWeb, {.absolute = 1e-5}); }

TEST(Elementwise, CastsBetweenAllTypes) {
  CheckGraphs(3,
              [](Trial& t) {
                Values outputs;
                for (int from = 0; from < static_cast<int>(DType::kCount); ++from) {
                  const Value x = Transpose(t.Input({static_cast<DType>(from), {5, 7}}, 100), t.RandomPerm(2));
                  for (int to = 0; to < static_cast<int>(DType::kCount); ++to)
                    outputs.push_back(Cast(x, static_cast<DType>(to)));
                }
                const Value edges = t.InputOf({DType::kFloat32, {6}}, {65504, 65519, 65520, -1e6, 6e-8, 1 + 0x1p-11});
                for (Value x : {Special(t, {std::ssize(kSpecial)}), edges}) {
                  outputs.push_back(Cast(x, DType::kFloat16));
                  outputs.push_back(Cast(outputs.back(), DType::kFloat32));
                }
                return outputs;
              },
              {0});
}

TEST(Elementwise, Fp16GraphsComputeInFloat) {
  const auto kernels = CheckGraphs(
      5,
      [](Trial& t) -> Values {
        return {Softmax(Gelu(MatMul(t.Input({DType::kFloat16, {9, 40}}), t.Weights({DType::kFloat16, {40, 33}}))), -1)};
      },
      {.of_largest = 1e-2});
  EXPECT_EQ(kernels, (std::set<std::string>{"elementwise", "matmul", "softmax"}));
}

TEST(Elementwise, IntegersStayExact) {
  CheckGraphs(4, [](Trial& t) -> Values {
    const DType dtype = t.Pick({DType::kInt32, DType::kInt64, DType::kUInt8});
    const Value a = t.Input({dtype, {4, 9}}), b = t.Input({dtype, {9}}), product = a * b * a + 1;
    return {product, Less(product, product - 1), Select(Greater(a, b), product, b), MatMul(a, a, true, false)};
  });
}

TEST(Elementwise, QuantizedValuesRoundAtEveryNode) {
  CheckGraphs(40,
              [](Trial& t) -> Values {
                const auto element = [&] {
                  const DType dtype = t.Pick({DType::kUInt8, DType::kInt8, DType::kUInt16, DType::kInt16});
                  return Element{dtype, PerTensor(SizeOf(dtype) == 1 ? 0x1p-4f : 0x1p-12f, t.Between(0, 100))};
                };
                const Shape shape = t.RandomShape(2, 40);
                const Value sum =
                    Make(kAdd, {t.Input({element(), shape}), Quantize(t.Input(Shape{shape[1]}, 9), element())}, {},
                         element());
                const Value squashed = Make(kSigmoid, {t.Input({element(), shape})}, {}, element());
                return {Dequantize(Make(kConvert, {sum}, {}, element())), squashed,
                        Make(kSoftmax, {t.Input({element(), shape})}, {{AttrKey::kAxis, 1}}, element()),
                        Make(kConcat, {t.Input({element(), shape}), t.Input({element(), shape})}, {{AttrKey::kAxis, 0}},
                             element())};
              },
              {0});
}

TEST(Elementwise, WideIntegersWrapAndCompare) {
  const auto kernels =
      CheckGraphs(100,
                  [](Trial& t) -> Values {
                    const DType dtype = t.Pick({DType::kInt32, DType::kInt64});
                    const Shape shape = t.RandomShape(3, 20);
                    const Value a = Transpose(t.Input({dtype, Permute(shape, {1, 0, 2})}), {1, 0, 2});
                    const Value b = t.Input({dtype, With(shape, t.Between(0, 2), 1)});
                    const Value large = Binary(t.Pick({kAdd, kSub, kMul}), a * a, b);
                    const Op test = t.Pick({kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual});
                    return {large, Binary(test, large, b), Binary(test, b, Slice(b, 2, 0, 1))};
                  },
                  {0});
  EXPECT_EQ(kernels, std::set<std::string>{"integers"});
}

TEST(Rows, NormsAndSoftmax) {
  const auto kernels = CheckGraphs(80,
                                   [](Trial& t) -> Values {
                                     const Shape shape{t.Between(1, 30), t.Between(1, 3), t.Pick({1, 5, 64, 100, 333})};
                                     const int64_t first = t.Between(1, 2);
                                     const Attrs attrs{{AttrKey::kAxes, Iota(first, 3)}, {AttrKey::kEpsilon, 1e-2}};
                                     const Value x = t.Input(shape, 4) + 3, gamma = t.Weights(Part(shape, first));
                                     return {Make(kLayerNorm, {x, gamma, t.Input(gamma.shape())}, attrs),
                                             Make(kRmsNorm, {x, gamma}, attrs), Softmax(x * 30, t.Between(0, 2)),
                                             Make(kLogSoftmax, {x}, {{AttrKey::kAxis, t.Between(0, 2)}})};
                                   },
                                   {.of_largest = 4e-6, .absolute = 1e-6});
  EXPECT_FALSE(kernels.contains("reference"));
}

TEST(Rows, Reductions) {
  CheckGraphs(200,
              [](Trial& t) -> Values {
                const int rank = t.Between(1, 4);
                const Shape shape =
                    With(t.RandomShape(rank, 5), t.Between(0, rank - 1), t.Pick({3, 70, 300, 5000 / rank / rank}));
                Ints axes = Part(t.RandomPerm(rank), t.Between(0, rank - 1));
                std::sort(axes.begin(), axes.end());
                return {Reduce(t.Pick({kReduceSum, kReduceMean, kReduceMax, kReduceMin}), t.Input(shape) + 0.5, axes,
                               t.Chance())};
              },
              {.of_largest = 2e-6, .absolute = 1e-6});
}

TEST(Rows, TheFirstOfEqualsRanksHighest) {
  const auto kernels = CheckGraphs(
      120,
      [](Trial& t) -> Values {
        const Shape shape = With(t.RandomShape(3, 6), t.Between(1, 2), t.Pick({1, 7, 90, 300}));
        const bool has_specials = t.Chance(3);
        std::vector<double> values(Product(shape));
        for (double& value : values) {
          value = has_specials ? kSpecial[t.Between(0, kSpecial.size() - 1)] : static_cast<double>(t.Between(-40, 40));
        }
        const Value x = t.InputOf({DType::kFloat32, shape}, values);
        const Attrs along{{AttrKey::kAxis, t.Between(0, 2)}, {AttrKey::kKeepDims, t.Chance()}};
        const Attrs best{{AttrKey::kK, t.Between(1, t.Chance() ? shape[2] : CeilDiv(shape[2], 10))}};
        return {Make(kArgMax, {x}, along), Make(kArgMin, {x}, along), Make(kTopK, {x}, best),
                Make(kTopKIndices, {x}, best)};
      },
      {0});
  EXPECT_EQ(kernels, (std::set<std::string>{"arg_max", "arg_min", "top_k"}));
}

TEST(Rows, NanSpreads) {
  CheckGraphs(1,
              [](Trial& t) -> Values {
                const Value x = Special(t, {3, 6});
                return {Softmax(x, 1), Reduce(kReduceMax, x, {0}), Reduce(kReduceMin, x, {1}),
                        Relu(MatMul(x, t.Weights(Shape{6, 5}, 0.1)))};
              },
              {0, 1e-5, 1e-30});
}

}  // namespace
}  // namespace hb::cpu
