#include "passes/htp/integer_form.h"

#include <cmath>
#include <map>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/bounds.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// Thrown where a node has no quantized form.
struct NoIntegerForm {};

void Need(bool condition) {
  if (!condition) throw NoIntegerForm();
}

// A quantized tensor that stands for floats. Those lie in `range`, and it differs from them by at most `error`.
struct Held {
  Value value;
  Interval range;
  double error = 0;

  double reach() const { return std::max(-range.low, range.high); }
};

// What the reader of a value wants of it.
struct Wanted {
  Interval range{-INFINITY, INFINITY};  // the reader cuts off what lies outside, so the value may saturate there
  std::optional<Element> element;       // set for the last node, whose type the model gives
};

Interval Hull(std::initializer_list<double> values) { return {std::min(values), std::max(values)}; }

Interval Clamped(Interval x, Interval bounds) {
  return {std::clamp(x.low, bounds.low, bounds.high), std::clamp(x.high, bounds.low, bounds.high)};
}

Element SixteenBits(const Element& element) {
  if (SizeOf(element.dtype) == 2) return element;
  const int32_t zero = element.quant->zero_point() + (IsSigned(element.dtype) ? 128 : 0);
  return {DType::kUInt16, PerTensor(element.quant->scale() / 256, zero * 256)};
}

bool Rearranges(Value x) {
  return x.is(kPad) ? x.attrs().Real(kPadValue) == 0 : Has(x.op(), kMovesValues) && x->inputs.size() == 1;
}

// `x` as a float constant, if it is one, or is a quantized one that is dequantized and perhaps rearranged. Else null.
Value RealConstant(Value x) {
  if (x.is_constant() || x.is(kDequantize)) return Fold(x);
  Value source = Rearranges(x) ? RealConstant(x.input(0)) : Value();
  return source ? CloneWith(x, {source}) : Value();
}

// The levels of such a constant. Null if it has none, or if they have several scales and are rearranged.
Value StoredConstant(Value x) {
  if (x.is(kDequantize)) return x.input(0);
  Value source = Rearranges(x) ? StoredConstant(x.input(0)) : Value();
  return source && !source.quant()->per_axis() ? CloneWith(x, {source}) : Value();
}

// Quantizes a float constant to 8 bits if they hold it exactly, and otherwise to 16.
Held HoldConstant(Value constant) {
  const std::vector<double> values = ReadDoubles(constant);
  Need(std::ranges::all_of(values, [](double value) { return std::abs(value) < 1e30; }));
  Held held{{}, {std::ranges::min(values), std::ranges::max(values)}};
  for (const DType dtype : {DType::kUInt8, DType::kUInt16}) {
    held.value = Quantize(constant, TypeHolding(held.range.low, held.range.high, dtype));
    const std::vector<double> kept = ReadDoubles(Fold(Dequantize(held.value)));
    held.error = 0;
    for (size_t i = 0; i < values.size(); ++i) held.error = std::max(held.error, std::abs(kept[i] - values[i]));
    if (held.error <= 1e-6 * held.reach()) return {held.value, held.range};
  }
  return held;
}

// The constant weights of a convolution or a matmul, by output channel.
struct Channels {
  Channels(Value layer, Value weights)
      : axis(weights.rank() - (layer.attrs().Int(kTransposeB) ? 2 : 1)),
        count(weights.dim(axis)),
        run(Product(weights.shape(), axis + 1)),
        values(ReadDoubles(weights)),
        positive(count),
        negative(count),
        peaks(count) {
    for (size_t i = 0; i < values.size(); ++i) {
      Need(std::isfinite(values[i]));
      (values[i] > 0 ? positive : negative)[Of(i)] += values[i];
      peaks[Of(i)] = std::max(peaks[Of(i)], std::abs(values[i]));
    }
    for (int64_t c = 0; c < count; ++c) gain = std::max(gain, positive[c] - negative[c]);
  }
  int64_t Of(size_t index) const { return static_cast<int64_t>(index) / run % count; }

  int axis;
  int64_t count, run;
  std::vector<double> values, positive, negative, peaks;  // the sums of each sign, and the largest magnitudes
  double gain = 0;                                        // the largest sum of a channel's magnitudes
};

// The weights in 8 bits, with a scale for each channel that is at least its entry in `finest`.
Value ByteWeights(Value weights, const Channels& channels, const std::vector<double>& finest) {
  auto quant = std::make_shared<Quant>(Quant{{}, std::vector<int32_t>(channels.count), channels.axis});
  for (int64_t c = 0; c < channels.count; ++c) {
    const double peak = std::max(channels.peaks[c], 1e-12);
    quant->scales.push_back(static_cast<float>(std::max(peak / INT8_MAX, finest[c])));
  }
  if (std::ranges::count(quant->scales, quant->scale()) == channels.count) *quant = {{quant->scale()}, {0}};
  return Quantize(weights, {DType::kInt8, std::move(quant)});
}

class IntegerFormBuilder {
 public:
  Held Hold(Value real, const Wanted& wanted = {}) {
    // A value with several readers is computed once, over its whole range.
    const bool is_whole =
        !wanted.element && (real->uses > 1 || (std::isinf(wanted.range.low) && std::isinf(wanted.range.high)));
    if (const auto known = whole_.find(real->id); is_whole && known != whole_.end()) return known->second;
    Need(--budget_ > 0 && IsFloat(real.dtype()) && real.dtype() != DType::kFloat64);
    return is_whole ? whole_[real->id] = Convert(real, {}) : Convert(real, wanted);
  }

 private:
  Held Convert(Value node, const Wanted& wanted) {
    if (Value constant = RealConstant(node)) return HoldConstant(constant);
    if (Has(node.op(), kMovesValues) || node.is(kTopK)) {
      Held x = Hold(node.input(0), wanted);
      Values inputs = node->inputs;
      inputs[0] = x.value;
      return {Make(node.op(), std::move(inputs), node.attrs()), x.range, x.error};
    }
    // clang-format off
    switch (node.op()) {
      case kDequantize: return Stored(node.input(0));
      case kCast: return FromCast(node, wanted);
      case kAdd: case kSub: return Sum(node, wanted);
      case kMul: return Times(node, wanted);
      case kDiv: return Quotient(node, wanted);
      case kMin: case kMax: case kSelect: case kConcat: return Choice(node, wanted);
      case kRelu: case kClip: return Clamp(node, wanted);
      case kPad: return Padded(node, wanted);
      case kReduceSum: case kReduceMean: case kReduceMax: case kReduceMin: case kAvgPool: case kResizeBilinear:
        return Blended(node, wanted);
      case kConv: case kTransposeConv: case kMatMul: return Layer(node, wanted);
      case kLayerNorm: case kRmsNorm: case kInstanceNorm: case kGroupNorm: return Normalized(node, wanted);
      case kExp: case kLog: case kSqrt: case kRsqrt: case kPow: return OneWayCurve(node, wanted);
      case kSigmoid: case kTanh: return Squashed(node);
      case kSoftmax: case kSin: case kCos: return BoundedCurve(node, wanted);
      case kAbs: case kGelu: case kHardSwish: return Ramp(node, wanted);
      default: break;
    }
    // clang-format on
    Need(Def(node.op()).expand != nullptr);
    return Hold(Def(node.op()).expand(node), wanted);
  }

  static Held Stored(Value x) {
    Need(!x.quant()->per_axis() && SizeOf(x.dtype()) <= 2 && x.quant()->scale() > 0);
    return {x, RangeOf(x.type())};
  }

  // Only the last node may compute in 8 bits, since any other's rounding would be too coarse.
  static bool StaysNarrow(const Wanted& wanted, const Values& operands) {
    return wanted.element && SizeOf(wanted.element->dtype) == 1 &&
           std::ranges::all_of(operands, [](Value x) { return !x.quant() || SizeOf(x.dtype()) == 1; });
  }

  // Applies the node's operator to `inputs` as they are. Its result lies in `range`, and the errors of the inputs move
  // it by at most `error`. The NPU's operator is itself up to `levels` off.
  static Held Apply(Value node, Values inputs, Interval range, double error, const Wanted& wanted, double levels) {
    Need(std::max(-range.low, range.high) + error < 1e30);
    range = Clamped(range, wanted.range);
    const bool is_narrow = SizeOf(inputs[node.is(kSelect)].dtype()) == 1;
    const Element element = !wanted.element ? TypeHolding(range.low, range.high)
                            : is_narrow     ? *wanted.element
                                            : SixteenBits(*wanted.element);
    if (!wanted.element) error += levels * element.quant->scale();
    return {Make(node.op(), std::move(inputs), node.attrs(), element), range, error};
  }

  // The same, for an operator whose quantized inputs must all have one size.
  static Held Emit(Value node, Values inputs, Interval range, double error, const Wanted& wanted, double levels = 1) {
    if (!StaysNarrow(wanted, inputs)) {
      for (Value& input : inputs) input = input.quant() ? Widened(input) : input;
    }
    return Apply(node, std::move(inputs), range, error, wanted, levels);
  }

  Held FromCast(Value node, const Wanted& wanted) {
    Value x = node.input(0);
    if (IsFloat(x.dtype())) return Hold(x, wanted);
    if (x.dtype() == DType::kBool) return Hold(Select(x, Scalar(node, 1), 0), wanted);
    Need(x.is(kInput) && !x.quant() && SizeOf(x.dtype()) <= 2);
    return Stored(Reinterpret(x, {{x.dtype(), PerTensor(1, 0)}, x.shape()}));
  }

  // One term is held whole. Of the other, only the part that can bring the sum into the wanted range is.
  Held Sum(Value node, const Wanted& wanted) {
    const bool is_add = node.is(kAdd);
    const int whole = is_add && RealConstant(node.input(0)) ? 0 : 1;
    const Held b = Hold(node.input(whole));
    const Interval term = is_add ? b.range : Interval{-b.range.high, -b.range.low};
    const Held a = Hold(node.input(1 - whole), {{wanted.range.low - term.high, wanted.range.high - term.low}});
    return Emit(node, {a.value, b.value}, {a.range.low + term.low, a.range.high + term.high}, a.error + b.error,
                wanted);
  }

  Held Times(Value node, const Wanted& wanted) {
    const int side = RealConstant(node.input(0)) ? 0 : 1;
    const Held b = Hold(node.input(side));
    Wanted factor;
    if (b.range.low > 0 || b.range.high < 0) {
      const auto [low, high] = wanted.range;
      factor.range = Hull({low / b.range.low, low / b.range.high, high / b.range.low, high / b.range.high});
    }
    const bool is_square = node.input(0) == node.input(1);
    const Held a = is_square ? b : Hold(node.input(1 - side), factor);
    Interval range = Hull({a.range.low * b.range.low, a.range.low * b.range.high, a.range.high * b.range.low,
                           a.range.high * b.range.high});
    if (is_square) range.low = std::max(range.low, 0.0);
    return Emit(node, {a.value, b.value}, range, a.error * (b.reach() + b.error) + b.error * a.reach(), wanted);
  }

  Held Quotient(Value node, const Wanted& wanted) {
    if (Value divisor = RealConstant(node.input(1))) return Hold(node.input(0) * (1 / divisor), wanted);
    const Held a = Hold(node.input(0)), b = Hold(node.input(1));
    const double least = std::max(b.range.low, -b.range.high) - b.error;
    Need(least > 0);
    const Interval range = Hull({a.range.low / b.range.low, a.range.low / b.range.high, a.range.high / b.range.low,
                                 a.range.high / b.range.high});
    return Emit(node, {a.value, b.value}, range, (a.error + b.error * a.reach() / least) / least, wanted, 24);
  }

  // An operator whose every result is a value of one of its operands.
  Held Choice(Value node, const Wanted& wanted) {
    Values inputs = node->inputs;
    Interval range{INFINITY, -INFINITY}, common{-INFINITY, INFINITY};
    double error = 0;
    for (size_t i = node.is(kSelect); i < inputs.size(); ++i) {
      const Held x = Hold(inputs[i], {wanted.range});
      inputs[i] = x.value;
      range = {std::min(range.low, x.range.low), std::max(range.high, x.range.high)};
      common = {std::max(common.low, x.range.low), std::min(common.high, x.range.high)};
      error = std::max(error, x.error);
    }
    if (node.is(kMax)) range.low = common.low;
    if (node.is(kMin)) range.high = common.high;
    const Element& last = inputs.back().type().element();
    const auto is_alike = [&](Value x) { return !x.quant() || x.type().element() == last; };
    if (std::ranges::all_of(inputs, is_alike)) return {Make(node.op(), inputs, node.attrs(), last), range, error};
    return Emit(node, std::move(inputs), range, error, wanted);
  }

  Held Clamp(Value node, const Wanted& wanted) {
    const Interval bounds =
        node.is(kRelu) ? Interval{0, INFINITY} : Interval{node.attrs().Real(kMinValue), node.attrs().Real(kMaxValue)};
    const Held x = Hold(node.input(0), {Clamped(wanted.range, bounds)});
    if (x.range.low >= bounds.low && x.range.high <= bounds.high) {
      const Interval held = RangeOf(x.value.type());
      const double beyond = std::max({bounds.low - held.low, held.high - bounds.high, 0.0});
      if (beyond <= 2 * x.value.quant()->scale()) return {x.value, x.range, x.error + beyond};
    }
    return Emit(node, {x.value}, Clamped(x.range, bounds), x.error, wanted);
  }

  Held Padded(Value node, const Wanted& wanted) {
    Held x = Hold(node.input(0), {wanted.range});
    const double fill = node.attrs().Real(kPadValue);
    Need(std::abs(fill) < 1e30);
    x.range = Hull({x.range.low, x.range.high, fill});
    if (fill != 0) {
      x.value = Requantize(Widened(x.value), TypeHolding(x.range.low, x.range.high));
      x.error += x.value.quant()->scale();
    }
    return {Make(kPad, {x.value}, node.attrs()), x.range, x.error};
  }

  // Sums, averages and extremes of several values.
  Held Blended(Value node, const Wanted& wanted) {
    const Held x = Hold(node.input(0));
    const double terms = node.is(kReduceSum) ? static_cast<double>(node.input(0).count()) / node.count() : 1;
    Interval range{x.range.low * terms, x.range.high * terms};
    if (node.is(kAvgPool)) range = Hull({range.low, range.high, 0});
    return Emit(node, {x.value}, range, x.error * terms, wanted, 2);
  }

  Held Layer(Value node, const Wanted& wanted) {
    Held x = Hold(node.input(0));
    if (!StaysNarrow(wanted, {x.value})) x.value = Widened(x.value);
    Value weights = RealConstant(node.input(1)), bias = node.input(2) ? RealConstant(node.input(2)) : Value();
    Need(weights && (bias || !node.input(2)));
    const Channels channels(node, weights);
    const std::vector<double> offsets = bias ? ReadDoubles(bias) : std::vector<double>(channels.count);

    // The bias is added as int32, at the input's scale times the weights' scale. That limits how fine the latter can
    // be.
    std::vector<double> finest;
    finest.reserve(offsets.size());
    for (const double offset : offsets) finest.push_back(std::abs(offset) / x.value.quant()->scale() * 0x1p-30);
    Value stored = StoredConstant(node.input(1));
    bool fits = stored && SizeOf(stored.dtype()) == 1 && Contains({-1, channels.axis}, stored.quant()->axis);
    for (size_t c = 0; fits && c < finest.size(); ++c) {
      fits = stored.quant()->scales[c % stored.quant()->scales.size()] >= finest[c];
    }
    double error = x.error * channels.gain;
    if (!fits) {
      stored = ByteWeights(weights, channels, finest);
      Value rest = weights - Fold(Dequantize(stored, weights.dtype()));
      const Channels lost(node, rest);
      if (lost.gain > 1e-5 * channels.gain) return InTwoParts(node, stored, rest, wanted);
      error += lost.gain * x.reach();
    }

    // Padding reads as zero.
    const Interval seen = Hull({x.range.low, x.range.high, 0});
    Interval range{INFINITY, -INFINITY};
    for (int64_t c = 0; c < channels.count; ++c) {
      const double up = channels.positive[c], down = channels.negative[c];
      range = {std::min(range.low, up * seen.low + down * seen.high + offsets[c]),
               std::max(range.high, up * seen.high + down * seen.low + offsets[c])};
    }
    return Apply(node, bias ? Values{x.value, stored, bias} : Values{x.value, stored}, range, error, wanted, 24);
  }

  // A layer whose weights need more than 8 bits, as the sum of one on `coarse`, and one on the `rest` that those lack.
  Held InTwoParts(Value node, Value coarse, Value rest, const Wanted& wanted) {
    const Channels channels(node, rest);
    Value fine = Dequantize(ByteWeights(rest, channels, std::vector<double>(channels.count)), rest.dtype());
    Values inputs = node->inputs;
    inputs[1] = Dequantize(coarse, rest.dtype());
    Held sum = Hold(CloneWith(node, std::move(inputs)) + CloneWith(node, {node.input(0), fine}), wanted);
    sum.error += Channels(node, rest - Fold(fine)).gain * Hold(node.input(0)).reach();
    return sum;
  }

  // A norm magnifies the error of a flat row without bound, so its operand must be exact.
  Held Normalized(Value node, const Wanted& wanted) {
    Held x = Hold(node.input(0));
    Value beta = node.input(2) ? RealConstant(node.input(2)) : Value();
    Need(x.error == 0 && RealConstant(node.input(1)) && (beta || !node.input(2)));
    Held gamma = Hold(node.input(1));
    Value stored = StoredConstant(node.input(1));
    if (stored && !stored.quant()->per_axis() && SizeOf(stored.dtype()) == 1) gamma = {stored, gamma.range};
    // The oldest NPUs take only 8 bits for the gamma of a row, so a finer one is applied afterwards.
    if (SizeOf(gamma.value.dtype()) > 1 && (node.is(kLayerNorm) || node.is(kRmsNorm))) {
      const TensorType& row = node.input(1).type();
      Value y =
          CloneWith(node, {node.input(0), Full(node.graph(), row, 1), Full(node.graph(), row, 0)}) * node.input(1);
      return Hold(beta ? y + beta : y, wanted);
    }
    if (!StaysNarrow(wanted, {x.value, gamma.value})) x.value = Widened(x.value);
    const int64_t row =
        node.is(kLayerNorm) || node.is(kRmsNorm)
            ? gamma.value.count()
            : node.count() / node.dim(0) / (node.is(kGroupNorm) ? node.attrs().Int(kGroup) : node.dim(3));
    const double spread = std::sqrt(row), offset = beta ? Reach(beta) : 0;
    Values inputs{x.value, gamma.value};
    if (beta) {
      const float step = x.value.quant()->scale() * gamma.value.quant()->scale();
      Need(offset / step < INT32_MAX);
      inputs.push_back(Quantize(beta, {DType::kInt32, PerTensor(step, 0)}));
    }
    const double reach = spread * gamma.reach() + offset;
    return Apply(node, std::move(inputs), {-reach, reach}, spread * gamma.error, wanted, 2);
  }

  // A function that only rises or only falls, and is steepest at one end of its operand's range.
  Held OneWayCurve(Value node, const Wanted& wanted) {
    const Held x = Hold(node.input(0));
    Need(node.is(kExp) || x.range.low >= 0);
    const auto [low, high] = x.range;
    const double below = node.is(kExp) ? low - x.error : std::max(low - x.error, 0.0);
    Values probe{Tensor(node.graph(), {DType::kFloat32, {5}}, {low, high, below, low + x.error, high + x.error})};
    Values inputs{x.value};
    if (node.is(kPow)) {
      const std::optional<double> exponent = ScalarOf(node.input(1));
      Need(exponent.has_value());
      probe.push_back(Scalar(probe[0], exponent.value_or(1)));
      inputs.push_back(Hold(node.input(1)).value);
    }
    const std::vector<double> y = ReadDoubles(Make(node.op(), std::move(probe)));
    Need(std::ranges::all_of(y, [](double value) { return std::isfinite(value); }));
    const double error = std::max({std::abs(y[2] - y[0]), std::abs(y[3] - y[0]), std::abs(y[4] - y[1])});
    return Emit(node, std::move(inputs), Hull({y[0], y[1]}), error, wanted, node.is(kExp) ? 4 : 64);
  }

  // HTP's 16-bit Tanh takes only the result type that spans its whole range, and a Sigmoid is treated alike.
  Held Squashed(Value node) {
    // Beyond this, both are flat to 16 bits.
    constexpr double kFlat = 12;
    const Held x = Hold(node.input(0), {{-kFlat, kFlat}});
    const bool is_tanh = node.is(kTanh);
    const Element element{DType::kUInt16, is_tanh ? PerTensor(0x1p-15F, 32768) : PerTensor(0x1p-16F, 0)};
    return {Make(node.op(), {Widened(x.value)}, {}, element),
            {is_tanh ? -1.0 : 0.0, 1},
            x.error * (is_tanh ? 1 : 0.25) + 4 * element.quant->scale()};
  }

  Held BoundedCurve(Value node, const Wanted& wanted) {
    const Held x = Hold(node.input(0));
    return Emit(node, {x.value}, {node.is(kSoftmax) ? 0.0 : -1.0, 1}, x.error, wanted, 24);
  }

  // A function that follows its operand upwards. GELU and HardSwish dip to -0.375 at most, at a slope of 1.5 at most.
  Held Ramp(Value node, const Wanted& wanted) {
    const Held x = Hold(node.input(0));
    if (node.is(kAbs)) return Emit(node, {x.value}, {0, x.reach()}, x.error, wanted);
    return Emit(node, {x.value}, {-0.375, std::max(x.range.high, 0.0)}, x.error * 1.5, wanted, 24);
  }

  std::map<int, Held> whole_;  // by the id of the float node
  int budget_ = 256;           // bounds the work, and the depth of the recursion
};

}  // namespace

Element TypeHolding(double low, double high, DType dtype) {
  low = std::min(low, 0.0);
  high = std::max(high, 0.0);
  // With values of both signs, one level is spare, since the zero point must be a whole level.
  const double levels = Highest(dtype) - (low < 0 && high > 0),
               scale = high - low > 1e-20 ? (high - low) / levels : 1e-5;
  return {dtype, PerTensor(static_cast<float>(scale), static_cast<int32_t>(std::ceil(-low / scale - 1e-6)))};
}

Value Widened(Value x) { return SizeOf(x.dtype()) == 1 ? Requantize(x, SixteenBits(x.type())) : x; }

Value IntegerForm(Value real, const Element& result) {
  try {
    const Held y = IntegerFormBuilder().Hold(real, {RangeOf(result), result});
    if (!(y.error <= (SizeOf(result.dtype) == 1 ? 1 : 128) * result.quant->scale())) return {};
    return y.value.type().element() == result ? y.value : Requantize(y.value, result);
  } catch (const NoIntegerForm&) {
    return {};
  }
}

}  // namespace hb
