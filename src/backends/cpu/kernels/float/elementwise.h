// The kernels for elementwise primitives, and for conversions between fp32 and narrower types.
#pragma once

#include "backends/cpu/kernels/float/math.h"

namespace hb::cpu::HEXBRIDGE_ISA {

// Reads the rows of a Block as vectors, whether a row is contiguous or one broadcast value.
struct RowReader {
  const float* data;
  int64_t row_stride;
  bool broadcasts;

  HWY_INLINE explicit RowReader(const Block& block)
      : data(static_cast<const float*>(block.data)), row_stride(block.row_stride), broadcasts(!block.column_stride) {}
  HWY_INLINE bool RowsAdjoin(int64_t columns) const { return row_stride == (broadcasts ? 0 : columns); }
  HWY_INLINE Vector operator()(int64_t i, auto lanes) const { return broadcasts ? Splat(*data) : lanes.Load(data + i); }
  HWY_INLINE void ReadFour(int64_t i, Vector (&v)[4]) const {
    if (broadcasts) {
      v[0] = v[1] = v[2] = v[3] = Splat(*data);
    } else {
      HWY_UNROLL(4) for (int j = 0; j < 4; ++j) v[j] = Whole().Load(data + i + j * kLanes);
    }
  }
};

struct BlockMapper {
  const Block* inputs;
  const Block& output;
  int64_t rows, columns;

  // Fills the output with `function` of the first kArity inputs. It returns true, so that Map can return its result.
  template <int kArity, class Function>
  HWY_NOINLINE HWY_FLATTEN bool Of(Function function) const {
    const auto apply = [&](Vector x, Vector y, Vector z) {
      if constexpr (kArity == 1) return function(x);
      if constexpr (kArity == 2) return function(x, y);
      if constexpr (kArity == 3) return function(x, y, z);
    };
    RowReader a(inputs[0]), b(inputs[kArity > 1 ? 1 : 0]), c(inputs[kArity - 1]);
    auto* out = static_cast<float*>(output.data);
    const int64_t out_stride = output.row_stride;
    const bool adjoin =
        out_stride == columns && a.RowsAdjoin(columns) && b.RowsAdjoin(columns) && c.RowsAdjoin(columns);
    const int64_t length = adjoin ? rows * columns : columns;
    for (int64_t left = adjoin ? 1 : rows; left > 0; --left, out += out_stride) {
      int64_t first = 0;
      for (; first + 4 * kLanes <= length; first += 4 * kLanes) {
        Vector x[4], y[4], z[4];
        a.ReadFour(first, x);
        b.ReadFour(first, y);
        c.ReadFour(first, z);
        HWY_UNROLL(4) for (int j = 0; j < 4; ++j) Whole().Store(apply(x[j], y[j], z[j]), out + first + j * kLanes);
      }
      ForEachVector(length - first, [&](int64_t offset, auto lanes) {
        const int64_t i = first + offset;
        lanes.Store(apply(a(i, lanes), b(i, lanes), c(i, lanes)), out + i);
      });
      a.data += a.row_stride;
      b.data += b.row_stride;
      c.data += c.row_stride;
    }
    return true;
  }
};

HWY_INLINE Vector Truth(hn::Mask<Floats> mask) { return hn::IfThenElseZero(mask, Splat(1)); }
// 1 where a != b, and 0 elsewhere. Unlike hn::Ne, it counts NaN as different.
HWY_INLINE Vector Differs(Vector a, Vector b) { return hn::IfThenZeroElse(hn::Eq(a, b), Splat(1)); }

HWY_INLINE Vector Sign(Vector x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), Splat(0)), hn::CopySignToAbs(Splat(1), x), x);
}

// Quantizes floats, and leaves the integers as floats. It divides by the scale, as the ONNX standard does, because
// multiplying by the reciprocal would break ties differently.
struct Quantizer {
  Vector scale, zero_point, low, high;

  HWY_INLINE explicit Quantizer(const ElementFormat& format)
      : scale(Splat(format.scale)), zero_point(Splat(format.zero_point)) {
    const bool wide = format.dtype == DType::kInt16 || format.dtype == DType::kUInt16;
    const bool has_sign = format.dtype == DType::kInt16 || format.dtype == DType::kInt8;
    const float span = wide ? 65536 : 256, lowest = has_sign ? -span / 2 : 0;
    low = Splat(lowest);
    high = Splat(lowest + span - 1);
  }
  HWY_INLINE Vector operator()(Vector x) const { return FromSteps(x / scale); }
  HWY_INLINE Vector FromSteps(Vector x) const { return AtMost(AtLeast(hn::Round(x) + zero_point, low), high); }
};

inline bool Map(const ElementwiseFormula& formula, const Block* inputs, const Block& output, int64_t rows,
                int64_t columns) {
  using V = Vector;
  const BlockMapper map{inputs, output, rows, columns};
  switch (formula.op) {
    // clang-format off
    case Op::kCast: return map.Of<1>([](V x) { return x; });
    case Op::kAbs: return map.Of<1>([](V x) { return hn::Abs(x); });
    case Op::kNeg: return map.Of<1>([](V x) { return hn::Neg(x); });
    case Op::kSign: return map.Of<1>([](V x) { return Sign(x); });
    case Op::kCeil: return map.Of<1>([](V x) { return hn::Ceil(x); });
    case Op::kFloor: return map.Of<1>([](V x) { return hn::Floor(x); });
    case Op::kRound: return map.Of<1>([](V x) { return hn::Round(x); });
    case Op::kExp: return map.Of<1>([](V x) { return Exp(x); });
    case Op::kSqrt: return map.Of<1>([](V x) { return hn::Sqrt(x); });
    case Op::kRsqrt: return map.Of<1>([](V x) { return Splat(1) / hn::Sqrt(x); });
    case Op::kErf: return map.Of<1>([](V x) { return Erf(x); });
    case Op::kLog: return map.Of<1>([](V x) { return Log(x); });
    case Op::kSin: return map.Of<1>([](V x) { return Sin(x); });
    case Op::kCos: return map.Of<1>([](V x) { return Cos(x); });
    case Op::kAtan: return map.Of<1>([](V x) { return Atan(x); });
    case Op::kSoftplus: return map.Of<1>([](V x) { return Softplus(x); });
    case Op::kElu: return map.Of<1>([alpha = Splat(formula.alpha)](V x) { return Elu(x, alpha); });
    case Op::kTanh: return map.Of<1>([](V x) { return Tanh(x); });
    case Op::kGelu: return map.Of<1>([](V x) { return Gelu(x); });
    case Op::kClip: return map.Of<1>(Clamp(formula.bounds));
    case Op::kNot: return map.Of<1>([](V x) { return Truth(hn::Eq(x, Splat(0))); });
    case Op::kIsNan: return map.Of<1>([](V x) { return Truth(hn::IsNaN(x)); });
    case Op::kAdd: return map.Of<2>([](V a, V b) { return a + b; });
    case Op::kSub: return map.Of<2>([](V a, V b) { return a - b; });
    case Op::kMul: case Op::kAnd: return map.Of<2>([](V a, V b) { return a * b; });
    case Op::kDiv: return map.Of<2>([](V a, V b) { return a / b; });
    case Op::kMin: return map.Of<2>([](V a, V b) { return Minimum(a, b); });
    case Op::kMax: case Op::kOr: return map.Of<2>([](V a, V b) { return Maximum(a, b); });
    case Op::kPrelu: return map.Of<2>([](V x, V slope) { return hn::IfThenElse(hn::Lt(x, Splat(0)), x * slope, x); });
    case Op::kEqual: return map.Of<2>([](V a, V b) { return Truth(hn::Eq(a, b)); });
    case Op::kNotEqual: case Op::kXor: return map.Of<2>([](V a, V b) { return Differs(a, b); });
    case Op::kLess: return map.Of<2>([](V a, V b) { return Truth(hn::Lt(a, b)); });
    case Op::kLessEqual: return map.Of<2>([](V a, V b) { return Truth(hn::Le(a, b)); });
    case Op::kGreater: return map.Of<2>([](V a, V b) { return Truth(hn::Gt(a, b)); });
    case Op::kGreaterEqual: return map.Of<2>([](V a, V b) { return Truth(hn::Ge(a, b)); });
    case Op::kSelect: return map.Of<3>([](V test, V a, V b) { return hn::IfThenElse(hn::Eq(test, Splat(0)), b, a); });
    // clang-format on
    case Op::kSigmoid:
      if (formula.gates) return map.Of<1>([](V x) { return x * Sigmoid(x); });
      return map.Of<1>([](V x) { return Sigmoid(x); });
    case Op::kHardSwish:
      return map.Of<1>([](V x) { return x * Clamp({0, 1})(hn::MulAdd(x, Splat(1.f / 6), Splat(0.5f))); });
    case Op::kConvert:
      return map.Of<1>([q = Quantizer(formula.format)](V x) { return (q(x) - q.zero_point) * q.scale; });
    default:
      return false;
  }
}

// Calls function(tag) with a tag for as many elements of `dtype` as a vector has floats.
HWY_INLINE void WithNarrowTag(DType dtype, auto function) {
  if (dtype == DType::kInt8) return function(hn::Rebind<int8_t, Floats>());
  if (dtype == DType::kInt16) return function(hn::Rebind<int16_t, Floats>());
  if (dtype == DType::kUInt16) return function(hn::Rebind<uint16_t, Floats>());
  function(hn::Rebind<uint8_t, Floats>());
}

// Converts a row by calling convert(from, to), which always handles a whole vector. The end of the row goes through
// buffers on the stack, so that nothing outside the row is touched.
template <class From, class To>
HWY_INLINE void ConvertRow(const From* from, To* to, int64_t count, auto convert) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) convert(from + i, to + i);
  if (i == count) return;
  From source[kLanes] = {};
  To target[kLanes];
  hwy::CopyBytes(from + i, source, (count - i) * sizeof(From));
  convert(source, target);
  hwy::CopyBytes(target, to + i, (count - i) * sizeof(To));
}

inline constexpr hn::RebindToSigned<Floats> kIntegers;
inline constexpr hn::Rebind<uint16_t, Floats> kShorts;
inline constexpr hn::Rebind<hwy::float16_t, Floats> kFp16s;

// Where the processor has no fp16 conversion, Highway's emulation saturates infinities and NaN. So this function and
// the next handle those values themselves.
HWY_INLINE Vector WidenFp16(hn::Vec<decltype(kShorts)> bits) {
  const auto wide = hn::PromoteTo(kIntegers, bits), exponent = hn::Set(kIntegers, 0x7C00);
  const auto special =
      hn::ShiftLeft<13>(wide) | hn::ShiftLeft<16>(wide & hn::Set(kIntegers, 0xFC00)) | hn::Set(kIntegers, 0x7F800000);
  return hn::IfThenElse(hn::RebindMask(kFloats, hn::Eq(wide & exponent, exponent)), hn::BitCast(kFloats, special),
                        hn::PromoteTo(kFloats, hn::BitCast(kFp16s, bits)));
}

HWY_INLINE hn::Vec<decltype(kShorts)> NarrowToFp16(Vector x) {
  const auto sign = hn::ShiftRight<16>(hn::BitCast(kIntegers, x)) & hn::Set(kIntegers, 0x8000);
  const auto special = sign | hn::IfThenElse(hn::RebindMask(kIntegers, hn::IsNaN(x)), hn::Set(kIntegers, 0x7E00),
                                             hn::Set(kIntegers, 0x7C00));
  const auto finite = hn::PromoteTo(kIntegers, hn::BitCast(kShorts, hn::DemoteTo(kFp16s, x)));
  const auto fits = hn::RebindMask(kIntegers, hn::Lt(hn::Abs(x), Splat(65520)));
  return hn::DemoteTo(kShorts, hn::IfThenElse(fits, finite, special));
}

HWY_FLATTEN inline void Load(const ElementFormat& format, const void* stored, float* floats, int64_t count) {
  if (format.dtype == DType::kFloat16) {
    return ConvertRow(static_cast<const uint16_t*>(stored), floats, count,
                      [](const uint16_t* from, float* to) { Whole().Store(WidenFp16(hn::LoadU(kShorts, from)), to); });
  }
  const Vector scale = Splat(format.scale), zero_point = Splat(format.zero_point);
  const Vector highest = Splat(format.dtype == DType::kBool ? 1 : kInfinity);
  WithNarrowTag(format.dtype, [&]<class D>(D d) {
    ConvertRow(static_cast<const hn::TFromD<D>*>(stored), floats, count, [&](const hn::TFromD<D>* from, float* to) {
      const Vector value = hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, hn::LoadU(d, from)));
      Whole().Store((AtMost(value, highest) - zero_point) * scale, to);
    });
  });
}

HWY_FLATTEN inline void Store(const ElementFormat& format, const float* floats, void* stored, int64_t count) {
  if (format.dtype == DType::kFloat16) {
    return ConvertRow(floats, static_cast<uint16_t*>(stored), count, [](const float* from, uint16_t* to) {
      hn::StoreU(NarrowToFp16(Whole().Load(from)), kShorts, to);
    });
  }
  const Quantizer quantize(format);
  // Dynamic quantization has divided by its own scale already, and a division takes longer than all the rest.
  const bool divides = format.scale != 1;
  WithNarrowTag(format.dtype, [&]<class D>(D d) {
    ConvertRow(floats, static_cast<hn::TFromD<D>*>(stored), count, [&](const float* from, hn::TFromD<D>* to) {
      const Vector x = Whole().Load(from), levels = divides ? quantize(x) : quantize.FromSteps(x);
      hn::StoreU(hn::DemoteTo(d, hn::ConvertInRangeTo(kIntegers, levels)), d, to);
    });
  });
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
