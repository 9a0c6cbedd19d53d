// The reference kernels of the elementwise operators and of conversions between types.
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "ir/elements.h"
#include "ir/op_table.h"
#include "ir/reference.h"

namespace hb::reference {
namespace {

constexpr int64_t kChunk = 128;

// A run of elements from each of up to three operands. Map writes its result over the first operand.
template <class Lane>
struct Chunk {
  Lane lanes[3][kChunk];
  int64_t count;

  void Map(auto function) {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (requires { function(Lane{}); }) {
        lanes[0][i] = function(lanes[0][i]);
      } else if constexpr (requires { function(Lane{}, Lane{}); }) {
        lanes[0][i] = function(lanes[0][i], lanes[1][i]);
      } else {
        lanes[0][i] = function(lanes[0][i], lanes[1][i], lanes[2][i]);
      }
    }
  }
};

// Applies an operator whose code differs between floats and integers. Returns false for any other operator.
bool ApplyOwn(const Call& call, Chunk<double>& c) {
  using T = double;
  switch (call.op) {
    case Op::kAbs:
      c.Map([](T x) { return std::abs(x); });
      break;
    case Op::kNeg:
      c.Map([](T x) { return -x; });
      break;
    case Op::kCeil:
      c.Map([](T x) { return std::ceil(x); });
      break;
    case Op::kFloor:
      c.Map([](T x) { return std::floor(x); });
      break;
    case Op::kRound:
      c.Map([](T x) { return std::nearbyint(x); });
      break;
    case Op::kExp:
      c.Map([](T x) { return std::exp(x); });
      break;
    case Op::kLog:
      c.Map([](T x) { return std::log(x); });
      break;
    case Op::kSqrt:
      c.Map([](T x) { return std::sqrt(x); });
      break;
    case Op::kRsqrt:
      c.Map([](T x) { return 1 / std::sqrt(x); });
      break;
    case Op::kSin:
      c.Map([](T x) { return std::sin(x); });
      break;
    case Op::kCos:
      c.Map([](T x) { return std::cos(x); });
      break;
    case Op::kAsin:
      c.Map([](T x) { return std::asin(x); });
      break;
    case Op::kAtan:
      c.Map([](T x) { return std::atan(x); });
      break;
    case Op::kErf:
      c.Map([](T x) { return std::erf(x); });
      break;
    case Op::kSigmoid:
      c.Map([](T x) { return 1 / (1 + std::exp(-x)); });
      break;
    case Op::kTanh:
      c.Map([](T x) { return std::tanh(x); });
      break;
    case Op::kGelu:
      c.Map([](T x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; });
      break;
    case Op::kHardSwish:
      c.Map([](T x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); });
      break;
    case Op::kSoftplus:
      c.Map([](T x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); });
      break;
    case Op::kElu:
      c.Map([a = call.attrs.Real(AttrKey::kAlpha)](T x) { return x < 0 ? a * std::expm1(x) : x; });
      break;
    case Op::kAdd:
      c.Map([](T a, T b) { return a + b; });
      break;
    case Op::kSub:
      c.Map([](T a, T b) { return a - b; });
      break;
    case Op::kMul:
      c.Map([](T a, T b) { return a * b; });
      break;
    case Op::kDiv:
      c.Map([](T a, T b) { return a / b; });
      break;
    case Op::kFmod:
      c.Map([](T a, T b) { return std::fmod(a, b); });
      break;
    case Op::kPow:
      c.Map([](T a, T b) { return std::pow(a, b); });
      break;
    case Op::kPrelu:
      c.Map([](T x, T slope) { return x < 0 ? x * slope : x; });
      break;
    case Op::kIsNan:
      c.Map([](T x) { return std::isnan(x); });
      break;
    case Op::kSign:
      c.Map([](T x) { return x > 0 ? 1 : x < 0 ? -1 : x; });
      break;
    case Op::kMin:
      c.Map([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
      break;
    case Op::kMax:
      c.Map([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
      break;
    default:
      return false;
  }
  return true;
}

template <class T>
bool IsMinusOne(T value) {
  return std::is_signed_v<T> && value == T(-1);
}

template <class T>
T Divisor(T value) {
  if (value == 0) Fail<InvalidArgument>("integer division by zero");
  return value;
}

template <class T>
uint64_t Power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) return base == 1 ? 1 : IsMinusOne(base) ? (exponent % 2 ? -1 : 1) : 0;
  uint64_t result = 1;
  for (uint64_t square = base; exponent != 0; exponent /= 2, square *= square) result *= exponent % 2 ? square : 1;
  return result;
}

// The same for integers. Their arithmetic is done unsigned, so that overflow wraps.
template <std::integral T>
bool ApplyOwn(const Call& call, Chunk<T>& c) {
  using U = uint64_t;
  switch (call.op) {
    case Op::kAbs:
      c.Map([](T x) { return std::cmp_less(x, 0) ? -U(x) : U(x); });
      break;
    case Op::kNeg:
      c.Map([](U x) { return -x; });
      break;
    case Op::kSign:
      c.Map([](T x) { return (x > 0) - std::cmp_less(x, 0); });
      break;
    case Op::kCeil:
    case Op::kFloor:
    case Op::kRound:
      break;
    case Op::kAdd:
      c.Map([](U a, U b) { return a + b; });
      break;
    case Op::kSub:
      c.Map([](U a, U b) { return a - b; });
      break;
    case Op::kMul:
      c.Map([](U a, U b) { return a * b; });
      break;
    case Op::kDiv:
      c.Map([](T a, T b) { return IsMinusOne(b) ? T(-U(a)) : a / Divisor(b); });
      break;
    case Op::kFmod:
      c.Map([](T a, T b) { return IsMinusOne(b) ? 0 : a % Divisor(b); });
      break;
    case Op::kPow:
      c.Map([](T a, T b) { return Power(a, b); });
      break;
    case Op::kPrelu:
      c.Map([](T x, U slope) { return std::cmp_less(x, 0) ? x * slope : x; });
      break;
    case Op::kMin:
      c.Map([](T a, T b) { return std::min(a, b); });
      break;
    case Op::kMax:
      c.Map([](T a, T b) { return std::max(a, b); });
      break;
    case Op::kBitAnd:
      c.Map([](U a, U b) { return a & b; });
      break;
    case Op::kBitOr:
      c.Map([](U a, U b) { return a | b; });
      break;
    case Op::kBitXor:
      c.Map([](U a, U b) { return a ^ b; });
      break;
    case Op::kShiftLeft:
      c.Map([](U a, U b) { return b < 64 ? a << b : 0; });
      break;
    case Op::kShiftRight:
      c.Map([](T a, U b) { return b < 64 ? a >> b : a >> 63 >> 1; });
      break;
    default:
      return false;
  }
  return true;
}

template <class T>
void Apply(const Call& call, Chunk<T>& c) {
  if (ApplyOwn(call, c)) return;
  switch (call.op) {
    case Op::kRelu:
      return c.Map([](T x) { return std::max<T>(x, 0); });
    case Op::kClip: {
      const double bounds[] = {call.attrs.Real(AttrKey::kMinValue), call.attrs.Real(AttrKey::kMaxValue)};
      const T low = LoadElement<T>(DType::kFloat64, bounds, 0), high = LoadElement<T>(DType::kFloat64, bounds, 1);
      return c.Map([=](T x) { return std::min(std::max(x, low), high); });
    }
    case Op::kNot:
      return c.Map([](T x) { return x == 0; });
    case Op::kEqual:
      return c.Map([](T a, T b) { return a == b; });
    case Op::kNotEqual:
      return c.Map([](T a, T b) { return a != b; });
    case Op::kLess:
      return c.Map([](T a, T b) { return a < b; });
    case Op::kLessEqual:
      return c.Map([](T a, T b) { return a <= b; });
    case Op::kGreater:
      return c.Map([](T a, T b) { return a > b; });
    case Op::kGreaterEqual:
      return c.Map([](T a, T b) { return a >= b; });
    case Op::kAnd:
      return c.Map([](T a, T b) { return a != 0 && b != 0; });
    case Op::kOr:
      return c.Map([](T a, T b) { return a != 0 || b != 0; });
    case Op::kXor:
      return c.Map([](T a, T b) { return (a != 0) != (b != 0); });
    case Op::kSelect:
      return c.Map([](T condition, T a, T b) { return condition != 0 ? a : b; });
    default:
      Refuse("{} is not defined for {}", Def(call.op).name, NameOf(call.inputs[0].dtype));
  }
}

// The strides that pick each element's scale.
Ints ScaleStrides(const TensorType& type) {
  Ints strides(type.rank(), 0);
  if (type.quant && type.quant->per_axis()) strides[type.quant->axis] = 1;
  return strides;
}

}  // namespace

void Elementwise(const Call& call, Inputs in, void* out) {
  const Shape& shape = call.output.shape;
  std::array<Ints, 3> strides;
  for (size_t i = 0; i < 3; ++i) strides[i] = BroadcastStrides(call.inputs[i < in.size() ? i : 0].shape, shape);
  WithLane(call.inputs.back().dtype, [&]<class Lane>(Lane) {
    Chunk<Lane> chunk;
    int64_t done = 0;
    ForEachRow(shape, strides, [&](const auto& offsets, int64_t length, const auto& steps) {
      for (int64_t first = 0; first < length; first += chunk.count, done += chunk.count) {
        chunk.count = std::min(kChunk, length - first);
        for (size_t i = 0; i < in.size(); ++i) {
          LoadElements(call.inputs[i].dtype, in[i], offsets[i] + first * steps[i], steps[i], chunk.count,
                       chunk.lanes[i]);
        }
        Apply(call, chunk);
        StoreElements(call.output.dtype, out, done, 1, chunk.count, chunk.lanes[0]);
      }
    });
  });
}

void Convert(const Call& call, Inputs in, void* out) {
  const TensorType &from = call.inputs[0], &to = call.output;
  if (!from.quant && !to.quant) return CastElements(from.dtype, in[0], to.dtype, out, to.count());
  const double lowest = Lowest(to.dtype), highest = Highest(to.dtype);
  double lanes[kChunk];
  int64_t done = 0;
  const auto convert_row = [&](const auto& offsets, int64_t length, const auto& steps) {
    for (int64_t first = 0, count = 0; first < length; first += count, done += count) {
      count = std::min(kChunk, length - first);
      LoadElements(from.dtype, in[0], done, 1, count, lanes);
      // ONNX defines this arithmetic in float32. A quotient in double would round some ties differently.
      for (int64_t i = 0, c = offsets[0] + first * steps[0]; from.quant && i < count; ++i, c += steps[0]) {
        lanes[i] = static_cast<float>(lanes[i] - from.quant->zero_points[c]) * from.quant->scales[c];
      }
      for (int64_t i = 0, c = offsets[1] + first * steps[1]; to.quant && i < count; ++i, c += steps[1]) {
        const double steps_from_zero = std::nearbyint(static_cast<float>(lanes[i]) / to.quant->scales[c]);
        lanes[i] = std::clamp(steps_from_zero + to.quant->zero_points[c], lowest, highest);
      }
      StoreElements(to.dtype, out, done, 1, count, lanes);
    }
  };
  ForEachRow<2>(to.shape, {ScaleStrides(from), ScaleStrides(to)}, convert_row);
}

}  // namespace hb::reference
