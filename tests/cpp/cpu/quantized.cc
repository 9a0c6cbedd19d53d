#include "cpu/quantized.h"

#include <cmath>

#include "ir/elements.h"
#include "ir/reference.h"

namespace hb::cpu {
namespace {

using enum Op;

int32_t AnyValue(Trial& t, DType dtype) {
  const auto low = static_cast<int64_t>(Lowest(dtype)), high = static_cast<int64_t>(Highest(dtype));
  return static_cast<int32_t>(t.Pick({low, high, (low + high + 1) / 2, t.Between(low, high), t.Between(low, high)}));
}

float AnyScale(Trial& t, DType dtype) { return t.Between(1000, 9000) * 1e-3f / (Highest(dtype) - Lowest(dtype)); }

std::vector<double> Numbers(const TensorType& type, const void* data) {
  std::vector<double> values(type.count());
  LoadElements(type.dtype, data, 0, 1, type.count(), values.data());
  return values;
}

// `results` are those of `nodes`.
testing::AssertionResult FollowsReference(const Trial& trial, const Values& nodes, const std::vector<Blob>& results) {
  const auto bytes_of = [&](Value value) {
    if (value.is_constant()) return value->constant->Read();
    if (value.is(kInput)) return trial.inputs[value.attrs().Int(AttrKey::kIndex)];
    return results[std::find(nodes.begin(), nodes.end(), value) - nodes.begin()];
  };
  for (Value node : nodes) {
    std::vector<Blob> operands;
    std::vector<const void*> pointers;
    for (Value input : node->inputs) pointers.push_back(operands.emplace_back(bytes_of(input)).data());
    const auto expected = Allocate(node.type().bytes());
    Evaluate(CallOf(node), pointers, expected.get());
    const auto wanted = Numbers(node.type(), expected.get()), got = Numbers(node.type(), bytes_of(node).data());
    for (size_t i = 0; i < got.size(); ++i) {
      if (std::abs(got[i] - wanted[i]) <= (node.quant() ? 1 : 1e-6 * (1 + std::abs(wanted[i])))) continue;
      return testing::AssertionFailure() << Signature(node) << ": element " << i << " is " << got[i] << ", not "
                                         << wanted[i];
    }
  }
  return testing::AssertionSuccess();
}

// Adding the same floats in two orders can round a 16-bit value differently, though seldom.
testing::AssertionResult NearlyEqual(const TensorType& type, const Blob& fused, const Blob& apart) {
  const std::vector<double> a = Numbers(type, fused.data()), b = Numbers(type, apart.data());
  const auto [lowest, highest] = std::minmax_element(b.begin(), b.end());
  size_t changed = 0;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    changed += a[i] != b[i];
    if (!(std::abs(a[i] - b[i]) <= largest)) largest = std::abs(a[i] - b[i]);
  }
  if (changed <= 1 + a.size() / 50 && largest <= (*highest - *lowest) / 100 + (type.quant ? 1 : 0))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "fusing changes " << changed << " values, by up to " << largest;
}

}  // namespace

DType AnyByte(Trial& t) { return t.Pick({DType::kUInt8, DType::kUInt8, DType::kInt8}); }
DType AnyQuantizedType(Trial& t) { return t.Chance(3) ? t.Pick({DType::kUInt16, DType::kInt16}) : AnyByte(t); }

Element RandomElement(Trial& t, DType dtype) {
  const float scale = AnyScale(t, dtype);
  return {dtype, PerTensor(scale, AnyValue(t, dtype))};
}

Value QuantizedInput(Trial& t, DType dtype, const Shape& shape) { return t.Input({RandomElement(t, dtype), shape}); }

Value QuantizedWeights(Trial& t, const Shape& shape, int axis) {
  const DType dtype = t.Pick({DType::kInt8, DType::kInt8, DType::kUInt8});
  const bool is_symmetric = t.Chance();
  auto quant = std::make_shared<Quant>();
  quant->axis = t.Chance() ? axis : -1;
  for (int64_t i = 0; i < (quant->per_axis() ? shape[axis] : 1); ++i) {
    quant->scales.push_back(AnyScale(t, dtype));
    quant->zero_points.push_back(!is_symmetric ? AnyValue(t, dtype) : dtype == DType::kUInt8 ? 128 : 0);
  }
  return t.Weights({{dtype, quant}, shape});
}

Value Calibrated(Trial& t, DType dtype, Op op, const Values& inputs, const Attrs& attrs) {
  Values reals = inputs;
  for (Value& input : reals) input = input.quant() ? Dequantize(input) : input;
  const Value real = op == kConvert || op == kQuantize ? reals[0] : Make(op, reals, attrs);
  t.graph.outputs = {real};
  double low = 0, high = 1e-3;
  for (double value : Numbers(real.type(), ReferenceOutputs(t)[0].data())) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const double span = Highest(dtype) - Lowest(dtype), scale = (high - low) / span * t.Between(800, 1000) * 1e-3;
  const auto zero_point = static_cast<int32_t>(Lowest(dtype) - low / (high - low) * span);
  return Make(op, inputs, attrs, Element{dtype, PerTensor(static_cast<float>(scale), zero_point)});
}

Value RandomEpilogue(Trial& t, Value x) {
  for (int64_t left = t.Between(1, 3); left > 0; --left) {
    const DType dtype = x.dtype();
    const Op op = t.Pick({kAdd, kAdd, kAdd, kSub, kMul, kRelu, kClip, kGelu, kConvert});
    if (op == kAdd || op == kSub || op == kMul) {
      const Shape shape = t.Pick({x.shape(), x.shape(), Shape{x.dim(-1)}, Shape{}, With(x.shape(), x.rank() - 1, 1)});
      const TensorType type(RandomElement(t, dtype), shape);
      const Value other = t.Chance() ? t.Input(type) : t.Weights(type);
      x = Calibrated(t, dtype, op, t.Chance() ? Values{x, other} : Values{other, x});
    } else if (op == kClip) {
      x = Make(kClip, {x}, {{AttrKey::kMinValue, -0.3}, {AttrKey::kMaxValue, 0.8}}, x.type().element());
    } else {
      x = Calibrated(t, op == kConvert ? AnyQuantizedType(t) : dtype, op, {x});
    }
  }
  return t.Chance(6) ? Dequantize(x) : x;
}

std::set<std::string> CheckFusions(int seeds, const std::function<Value(Trial&)>& build) {
  std::set<std::string> kernels;
  for (int seed = 0; seed < seeds; ++seed) {
    Trial trial(seed);
    const Value result = build(trial);
    Values nodes = trial.graph.Order({result});
    EraseIf(nodes, [](Value node) { return node->inputs.empty(); });
    for (Isa isa : RunnableIsas()) {
      const auto engine = MakeEngine(MachineFor(isa, seed % 2 ? CacheSizes{8 << 10, 64 << 10} : CacheSizes()));
      trial.graph.outputs = nodes;
      const std::vector<Blob> apart = RunPlan(*engine->Compile(*Clone(trial.graph)), trial);
      trial.graph.outputs = {result};
      std::vector<backend::StepTime> times;
      const std::vector<Blob> fused = RunPlan(*engine->Compile(*Clone(trial.graph)), trial, seed % 3 + 1, &times);
      for (const auto& time : times) kernels.insert(time.label.substr(0, time.label.find('\n')));
      auto verdict = FollowsReference(trial, nodes, apart);
      if (verdict) verdict = NearlyEqual(result.type(), fused[0], apart.back());
      EXPECT_TRUE(verdict) << "seed " << seed << ", " << NameOf(isa) << ", of\n" << ToString(trial.graph);
      if (!verdict) return kernels;
    }
  }
  return kernels;
}

Kernels Computing(Kernels kernels) {
  kernels.erase("copy");
  kernels.erase("pack");
  return kernels;
}

}  // namespace hb::cpu
