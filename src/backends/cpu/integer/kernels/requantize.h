// From sums or stored values, through the stages of a pipeline, to a result. Every rounding of the graph is kept.
#pragma once

#include "backends/cpu/integer/kernels/stretch.h"
#include "backends/cpu/kernels/math.h"

namespace hb::cpu::integer::HEXBRIDGE_ISA {

inline void LookUp(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count) {
  if constexpr (kLanes < 8) {
    for (int64_t i = 0; i < count; ++i) to[i] = table[from[i]];
    return;
  }
  for (int64_t i = 0; i < count; i += kStripColumns) {
    ByteVector index = LoadUpTo(kBytes, from + i, count - i), result = hn::Zero(kBytes);
    // Sixteen entries at a time. Any other index saturates to one whose top bit is set, which looks up zero.
    for (int first = 0; first < 256; first += 16, index -= hn::Set(kBytes, 16)) {
      result |= hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, table + first),
                                        hn::SaturatedAdd(index, hn::Set(kBytes, 0x70)));
    }
    StoreUpTo(result, kBytes, to + i, count - i);
  }
}

// A strip's share of a Correction.
template <int kVectors>
struct ColumnTerms {
  IntVector offsets[kVectors], high_offsets[kVectors];
  Vector scales[kVectors], bias[kVectors];

  HWY_INLINE ColumnTerms(const Correction& c, float factor, int64_t column, const Stretch<kVectors>& x) {
    Unrolled<kVectors>([&](int j) {
      const IntVector sums = hn::LoadU(kInts, c.column_sums + column + j * kLanes);
      offsets[j] = high_offsets[j] = sums * SplatInt(c.zero_point);
      if (c.is_split) {
        // The product can need more than 32 bits.
        const IntVector low = SplatInt(c.zero_point & 255);
        offsets[j] = (sums & SplatInt(255)) * low;
        high_offsets[j] = sums * SplatInt(c.zero_point >> 8) + hn::ShiftRight<8>(sums) * low;
      }
      scales[j] = Splat(factor) * (c.scales ? hn::LoadU(kFloats, c.scales + column + j * kLanes) : Splat(1));
      bias[j] = c.bias ? x.LoadVector(kFloats, c.bias + column, j) * Splat(c.bias_factor) : Splat(0);
    });
  }

  HWY_INLINE Vector Scaled(Vector sum, int j) const { return hn::MulAdd(sum, scales[j], bias[j]); }
};

// The part of a source from column `first` on, as far as kVectors reach.
template <int kVectors>
struct StripOfSource {
  const Source& source;
  const Pipeline& pipeline;
  const Places& places;
  int64_t first, columns;

  int64_t column() const { return source.column + first; }

  // What nearly all layers of an 8-bit model need: no stage or one that adds a tensor, all in unsigned bytes.
  template <bool kAdds>
  HWY_NOINLINE HWY_FLATTEN void RunUsual() const {
    Stretch<kVectors> x{columns}, addend{columns};
    const ColumnTerms terms(*source.correction, source.factor, column(), x);
    const Stage& stage = pipeline.stages[0];
    const Clamp settle(kAdds ? stage.before.bounds : Bounds());
    const Vector high = Splat(pipeline.bounds.high), factor = Splat(stage.factor), other = Splat(stage.other);
    const WordVector zero_point = hn::Set(kWords, pipeline.output.zero_point);
    const Block operand = places.operands[0];
    const int32_t operand_zero = stage.operand.zero_point;
    const int64_t sums_stride = source.values.row_stride, out_stride = places.output.row_stride;
    const int32_t* sums = static_cast<const int32_t*>(source.values.data) + first;
    uint8_t* out = static_cast<uint8_t*>(places.output.data) + source.row * out_stride + column();
    int64_t offset = source.row * operand.row_stride + column();
    for (int64_t left = source.rows; left > 0; --left, sums += sums_stride, out += out_stride) {
      x.Each([&](Vector, int j) {
        return terms.Scaled(ToFloats(hn::LoadU(kInts, sums + j * kLanes) - terms.offsets[j]), j);
      });
      if constexpr (kAdds) {
        addend.template LoadAs<uint8_t>({operand.data, 0, 1}, offset, operand_zero);
        x.Each([&](Vector v, int j) { return hn::MulAdd(hn::Round(settle(v)), factor, addend.v[j] * other); });
        offset += operand.row_stride;
      }
      x.Each([&](Vector v, int) { return AtMost(v, high); });
      StoreUpTo(x.ToBytes(zero_point), kBytes, out, x.columns);
    }
  }

  HWY_INLINE void Finish(Stretch<kVectors>& x, int64_t row) const {
    for (int s = 0; s < pipeline.count; ++s) {
      const Stage& stage = pipeline.stages[s];
      const Vector factor = Splat(stage.factor), other = Splat(stage.other);
      x.Bound(stage.before.bounds);
      if (stage.before.rounds) x.Round();
      if (stage.action == Stage::kAffine) {
        x.Each([&](Vector v, int) { return hn::MulAdd(v, factor, other); });
      } else if (stage.action == Stage::kDivide) {
        x.Each([&](Vector v, int) { return v / factor; });
      } else if (stage.action == Stage::kGelu) {
        x.Each([&](Vector v, int) { return Gelu(v * factor) * other; });
      } else {
        Stretch<kVectors> y{x.columns};
        y.Load(places.operands[s], stage.operand, row, column());
        if (stage.action == Stage::kAdd) {
          x.Each([&](Vector v, int j) { return hn::MulAdd(v, factor, y.v[j] * other); });
        } else {
          x.Each([&](Vector v, int j) { return v * y.v[j] * factor; });
        }
      }
    }
    x.Bound(pipeline.bounds);
    x.Store(places.output, pipeline.output, row, column());
  }

  HWY_NOINLINE HWY_FLATTEN void RunValues() const {
    Stretch<kVectors> x{columns};
    const Vector factor = Splat(source.factor);
    for (int64_t i = 0; i < source.rows; ++i) {
      x.Load(source.values, source.coding, i, first);
      x.Each([&](Vector v, int) { return v * factor; });
      Finish(x, source.row + i);
    }
  }

  HWY_NOINLINE HWY_FLATTEN void RunSums() const {
    Stretch<kVectors> x{columns};
    const Correction c = *source.correction;
    const ColumnTerms terms(c, source.factor, column(), x);
    const int64_t stride = source.values.row_stride;
    for (int64_t i = 0; i < source.rows; ++i) {
      const int32_t* sums = static_cast<const int32_t*>(source.values.data) + (c.is_split ? 2 * i : i) * stride + first;
      const int32_t row_sum = c.zero_points ? source.row_sums[i] : 0;
      const auto centred = [&](int j, int64_t place, const IntVector(&offsets)[kVectors], int32_t row_part) {
        const IntVector sum = hn::LoadU(kInts, sums + place + j * kLanes) - offsets[j];
        return c.zero_points ? sum - hn::LoadU(kInts, c.zero_points + column() + j * kLanes) * SplatInt(row_part) : sum;
      };
      if (c.is_split) {
        x.Each([&](Vector, int j) {
          // Carrying first leaves nothing to cancel in floats.
          const IntVector low = centred(j, stride, terms.offsets, row_sum & 255);
          const IntVector high = centred(j, 0, terms.high_offsets, row_sum >> 8) + hn::ShiftRight<8>(low);
          return terms.Scaled(hn::MulAdd(ToFloats(high), Splat(256), ToFloats(low & SplatInt(255))), j);
        });
      } else if (pipeline.output.dtype == DType::kInt32) {
        int32_t* out = static_cast<int32_t*>(places.output.data) + (source.row + i) * places.output.row_stride;
        x.StoreVectors(kInts, out + column(), [&](int j) { return centred(j, 0, terms.offsets, row_sum); });
        continue;
      } else {
        x.Each([&](Vector, int j) { return terms.Scaled(ToFloats(centred(j, 0, terms.offsets, row_sum)), j); });
      }
      Finish(x, source.row + i);
    }
  }

  HWY_INLINE void Run(bool is_usual) const {
    if (!source.correction) return RunValues();
    if (!is_usual) return RunSums();
    pipeline.count == 0 ? RunUsual<false>() : RunUsual<true>();
  }
};

HWY_INLINE bool IsUsual(const Source& source, const Pipeline& pipeline, const Places& places) {
  const Correction* c = source.correction;
  if (!c || c->is_split || c->zero_points || pipeline.output.dtype != DType::kUInt8) return false;
  const Stage& stage = pipeline.stages[0];
  return pipeline.count == 0 || (pipeline.count == 1 && stage.action == Stage::kAdd && stage.before.rounds &&
                                 stage.operand.dtype == DType::kUInt8 && places.operands[0].column_stride == 1);
}

inline void Requantize(const Source& source, const Pipeline& pipeline, const Places& places) {
  const bool is_usual = IsUsual(source, pipeline, places);
  for (int64_t first = 0; first < source.columns; first += kStripColumns) {
    const int64_t columns = Lesser(source.columns - first, kStripColumns);
    switch ((columns - 1) / kLanes) {
      // clang-format off
      case 0: StripOfSource<1>{source, pipeline, places, first, columns}.Run(is_usual); break;
      case 1: StripOfSource<2>{source, pipeline, places, first, columns}.Run(is_usual); break;
      case 2: StripOfSource<3>{source, pipeline, places, first, columns}.Run(is_usual); break;
      default: StripOfSource<4>{source, pipeline, places, first, columns}.Run(is_usual);
        // clang-format on
    }
  }
  for (int64_t i = 0; pipeline.table && i < source.rows; ++i) {
    uint8_t* row = static_cast<uint8_t*>(places.output.data) + (source.row + i) * places.output.row_stride;
    LookUp(pipeline.table, row + source.column, row + source.column, source.columns);
  }
}

}  // namespace hb::cpu::integer::HEXBRIDGE_ISA
