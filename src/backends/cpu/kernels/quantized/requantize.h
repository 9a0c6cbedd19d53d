// The kernel that ends every quantized step. It takes a GEMM's sums or a tensor's values, applies the post-ops in
// registers, and stores the result. Every rounding of the unfused graph is kept.
#pragma once

#include "backends/cpu/kernels/float/math.h"
#include "backends/cpu/kernels/quantized/register_block.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

inline void LookUp(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count) {
#if HWY_TARGET_IS_NEON
  // An instruction looks up 64 entries, and leaves a lane alone whose index is outside them.
  uint8x16x4_t quarters[4];
  Unrolled<4>([&](int part) { quarters[part] = vld1q_u8_x4(table + 64 * part); });
  for (int64_t i = 0; i < count; i += kStripColumns) {
    const uint8x16_t index = LoadUpTo(kBytes, from + i, count - i).raw;
    uint8x16_t result = vqtbl4q_u8(quarters[0], index);
    result = vqtbx4q_u8(result, quarters[1], veorq_u8(index, vdupq_n_u8(64)));
    result = vqtbx4q_u8(result, quarters[2], veorq_u8(index, vdupq_n_u8(128)));
    result = vqtbx4q_u8(result, quarters[3], veorq_u8(index, vdupq_n_u8(192)));
    StoreUpTo(ByteVector(result), kBytes, to + i, count - i);
  }
#else
  if constexpr (kLanes < 8) {
    for (int64_t i = 0; i < count; ++i) to[i] = table[from[i]];
    return;
  }
  for (int64_t i = 0; i < count; i += kStripColumns) {
    ByteVector index = LoadUpTo(kBytes, from + i, count - i), result = hn::Zero(kBytes);
    // A byte shuffle looks up only 16 entries, so the table is taken in 16 parts. An index outside the current part
    // saturates to one whose top bit is set, for which the shuffle gives zero.
    for (int first = 0; first < 256; first += 16, index -= hn::Set(kBytes, 16)) {
      result |= hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, table + first),
                                        hn::SaturatedAdd(index, hn::Set(kBytes, 0x70)));
    }
    StoreUpTo(result, kBytes, to + i, count - i);
  }
#endif
}

// The part of a SumCorrection that belongs to one strip of columns, loaded into registers.
template <int kVectors>
struct ColumnTerms {
  IntVector offsets[kVectors], high_offsets[kVectors], zero_points[kVectors];
  Vector scales[kVectors], bias[kVectors];

  // Empty braces would leave Highway's NEON vectors uninitialized.
  HWY_INLINE ColumnTerms() {
    Unrolled<kVectors>([&](int j) {
      offsets[j] = high_offsets[j] = zero_points[j] = SplatInt(0);
      scales[j] = bias[j] = Splat(0);
    });
  }
  HWY_INLINE ColumnTerms(const SumCorrection& c, float factor, int64_t column, int64_t columns) {
    Unrolled<kVectors>([&](int j) {
      const IntVector sums = hn::LoadU(kInts, c.column_sums + column + j * kLanes);
      offsets[j] = high_offsets[j] = sums * SplatInt(c.zero_point);
      if (c.is_split) {
        // A column's sum times a 16-bit zero point can overflow 32 bits, so it is split as the sums are.
        const IntVector low = SplatInt(c.zero_point & 255);
        offsets[j] = (sums & SplatInt(255)) * low;
        high_offsets[j] = sums * SplatInt(c.zero_point >> 8) + hn::ShiftRight<8>(sums) * low;
      }
      zero_points[j] = c.zero_points ? hn::LoadU(kInts, c.zero_points + column + j * kLanes) : SplatInt(0);
      scales[j] = Splat(factor) * (c.scales ? hn::LoadU(kFloats, c.scales + column + j * kLanes) : Splat(1));
      bias[j] = c.bias ? LoadUpTo(kFloats, c.bias + column + j * kLanes, columns - j * kLanes) * Splat(c.bias_factor)
                       : Splat(0);
    });
  }

  HWY_INLINE Vector Scaled(Vector sum, int j) const { return hn::MulAdd(sum, scales[j], bias[j]); }
};

// Nearly all layers of an 8-bit model write unsigned bytes after at most one post-op, which adds a tensor or rescales.
// Those cases have loops of their own.
enum class FastPath { kNone, kPlain, kAdds, kRescales };

// Requantizes the columns of a rectangle from `first` on, as many as fit kVectors vectors.
// Each post-op waits for the one before. Working on two rows at once hides that latency, where there are registers.
template <int kVectors, int kRows = (HWY_REGISTERS >= 32 || kVectors <= 2 ? 2 : 1)>
struct StripRequantizer {
  using Registers = RegisterBlock<kVectors, kRows>;

  const RequantizeInput& source;
  const PostOps& post_ops;
  const PostOpBuffers& buffers;
  int64_t first, columns;

  int64_t column() const { return source.column + first; }

  template <FastPath kPath>
  HWY_NOINLINE HWY_FLATTEN void RunFastPath() const {
    RegisterBlock<kVectors> x{columns}, addend{columns};
    const ColumnTerms<kVectors> terms(*source.correction, source.factor, column(), columns);
    const PostOp& post_op = post_ops.ops[0];
    const Clamp clamp_before(post_op.before.bounds), bound(post_ops.bounds);
    const Vector factor = Splat(post_op.factor), other = Splat(post_op.other);
    const WordVector zero_point = hn::Set(kWords, post_ops.output.zero_point);
    const Block operand = buffers.operands[0];
    const int32_t operand_zero = post_op.operand.zero_point;
    const int64_t sums_stride = source.values.row_stride, out_stride = buffers.output.row_stride;
    const int32_t* sums = static_cast<const int32_t*>(source.values.data) + first;
    uint8_t* out = static_cast<uint8_t*>(buffers.output.data) + source.row * out_stride + column();
    int64_t offset = source.row * operand.row_stride + column();
    // NEON's conversion to integers saturates, so there the upper bound can wait until the values are bytes.
    const auto at_most = [&](Vector v) { return HWY_TARGET_IS_NEON ? v : AtMost(v, bound.high); };
    const IntVector high = Nearest(bound.high);
    const ByteVector highest = PackBytes({high, high, high, high}, zero_point);
    // NEON's FMA overwrites its addend. Loading the bias again for each row saves the vector units a copy.
    Vector biases[kVectors];
    Unrolled<kVectors>([&](int j) { biases[j] = terms.bias[j]; });
    const Vector* bias = biases;
    for (int64_t left = source.rows; left > 0; --left, sums += sums_stride, out += out_stride) {
      Pin(bias);
      if (kPath == FastPath::kAdds) addend.template LoadAs<uint8_t>({operand.data, 0, 1}, offset, operand_zero);
      offset += operand.row_stride;
      x.Each([&](Vector, int, int j) {
        const Vector v =
            hn::MulAdd(ToFloats(hn::LoadU(kInts, sums + j * kLanes) - terms.offsets[j]), terms.scales[j], bias[j]);
        // Only the upper bound is applied, because packing to bytes saturates whatever is too low.
        if (kPath == FastPath::kPlain) return at_most(v);
        if (kPath == FastPath::kRescales) return bound(hn::MulAdd(hn::Round(clamp_before(v)), factor, other));
        return at_most(hn::MulAdd(hn::Round(clamp_before(v)), factor, addend.v[0][j] * other));
      });
      const ByteVector bytes = x.ToBytes(0, zero_point);
      StoreUpTo(HWY_TARGET_IS_NEON ? hn::Min(bytes, highest) : bytes, kBytes, out, x.columns);
    }
  }

  HWY_INLINE void Finish(Registers& x, int64_t row) const {
    for (int s = 0; s < post_ops.count; ++s) {
      const PostOp& post_op = post_ops.ops[s];
      const Vector factor = Splat(post_op.factor), other = Splat(post_op.other);
      x.Bound(post_op.before.bounds);
      if (post_op.before.rounds) x.Each([](Vector v, int, int) { return hn::Round(v); });
      if (post_op.action == PostOp::kAffine) {
        x.Each([&](Vector v, int, int) { return hn::MulAdd(v, factor, other); });
      } else if (post_op.action == PostOp::kDivide) {
        x.Each([&](Vector v, int, int) { return v / factor; });
      } else if (post_op.action == PostOp::kGelu) {
        x.Each([&](Vector v, int, int) { return Gelu(v * factor) * other; });
      } else {
        Registers y{x.columns, x.last_row};
        y.Load(buffers.operands[s], post_op.operand, row, column());
        if (post_op.action == PostOp::kAdd) {
          x.Each([&](Vector v, int i, int j) { return hn::MulAdd(v, factor, y.v[i][j] * other); });
        } else {
          x.Each([&](Vector v, int i, int j) { return v * y.v[i][j] * factor; });
        }
      }
    }
    x.Bound(post_ops.bounds);
    x.Store(buffers.output, post_ops.output, row, column());
  }

  // Loads corrected and scaled sums into `x`. If the output is int32, it stores the exact sums instead and returns
  // false.
  HWY_INLINE bool LoadSums(Registers& x, const SumCorrection& c, const ColumnTerms<kVectors>& terms,
                           int64_t row) const {
    const int64_t stride = source.values.row_stride;
    const int32_t* sums = static_cast<const int32_t*>(source.values.data) + first;
    const auto row_sum = [&](int i) { return c.zero_points ? source.row_sums[row + x.RowOf(i)] : 0; };
    const auto centered = [&](int64_t sums_row, int j, IntVector offset, int32_t row_part) {
      return hn::LoadU(kInts, sums + sums_row * stride + j * kLanes) - offset -
             terms.zero_points[j] * SplatInt(row_part);
    };
    const auto whole = [&](int i, int j) { return centered(row + x.RowOf(i), j, terms.offsets[j], row_sum(i)); };
    if (c.is_split) {
      x.Each([&](Vector, int i, int j) {
        // The high and the low sum can be large and of opposite signs, which would cancel badly in floats. So the low
        // sum's carry moves into the high one while both are still integers.
        const int64_t pair = 2 * (row + x.RowOf(i));
        const IntVector low = centered(pair + 1, j, terms.offsets[j], row_sum(i) & 255);
        const IntVector high = centered(pair, j, terms.high_offsets[j], row_sum(i) >> 8) + hn::ShiftRight<8>(low);
        return terms.Scaled(hn::MulAdd(ToFloats(high), Splat(256), ToFloats(low & SplatInt(255))), j);
      });
    } else if (post_ops.output.dtype == DType::kInt32) {
      x.StoreVectors(kInts, buffers.output, (source.row + row) * buffers.output.row_stride + column(), whole);
      return false;
    } else {
      x.Each([&](Vector, int i, int j) { return terms.Scaled(ToFloats(whole(i, j)), j); });
    }
    return true;
  }

  HWY_NOINLINE HWY_FLATTEN void RunGeneric() const {
    Registers x{columns};
    ColumnTerms<kVectors> terms;
    if (source.correction) terms = {*source.correction, source.factor, column(), columns};
    for (int64_t row = 0; row < source.rows; row += kRows) {
      x.last_row = source.rows - row - 1;
      if (!source.correction) {
        x.Load(source.values, source.quant_type, row, first);
        x.Each([&](Vector v, int, int) { return v * Splat(source.factor); });
      } else if (!LoadSums(x, *source.correction, terms, row)) {
        continue;
      }
      Finish(x, source.row + row);
    }
  }

  HWY_INLINE void Run(FastPath fast_path) const {
    if (fast_path == FastPath::kPlain) return RunFastPath<FastPath::kPlain>();
    if (fast_path == FastPath::kAdds) return RunFastPath<FastPath::kAdds>();
    if (fast_path == FastPath::kRescales) {
      RunFastPath<FastPath::kRescales>();
    } else {
      RunGeneric();
    }
  }
};

HWY_INLINE FastPath FastPathOf(const RequantizeInput& source, const PostOps& post_ops, const PostOpBuffers& buffers) {
  const SumCorrection* c = source.correction;
  if (!c || c->is_split || c->zero_points || post_ops.output.dtype != DType::kUInt8) return FastPath::kNone;
  if (post_ops.count == 0) return FastPath::kPlain;
  const PostOp& post_op = post_ops.ops[0];
  if (post_ops.count > 1 || !post_op.before.rounds) return FastPath::kNone;
  if (post_op.action == PostOp::kAffine) return FastPath::kRescales;
  const bool adds_bytes = post_op.action == PostOp::kAdd && post_op.operand.dtype == DType::kUInt8;
  return adds_bytes && buffers.operands[0].column_stride == 1 ? FastPath::kAdds : FastPath::kNone;
}

inline void Requantize(const RequantizeInput& source, const PostOps& post_ops, const PostOpBuffers& buffers) {
  const FastPath fast_path = FastPathOf(source, post_ops, buffers);
  for (int64_t first = 0; first < source.columns; first += kStripColumns) {
    const int64_t columns = Lesser(source.columns - first, kStripColumns);
    if (source.rows == 1 && columns == kStripColumns && fast_path == FastPath::kNone) {
      StripRequantizer<4, 1>{source, post_ops, buffers, first, columns}.RunGeneric();
      continue;
    }
    switch ((columns - 1) / kLanes) {
      // clang-format off
      case 0: StripRequantizer<1>{source, post_ops, buffers, first, columns}.Run(fast_path); break;
      case 1: StripRequantizer<2>{source, post_ops, buffers, first, columns}.Run(fast_path); break;
      case 2: StripRequantizer<3>{source, post_ops, buffers, first, columns}.Run(fast_path); break;
      default: StripRequantizer<4>{source, post_ops, buffers, first, columns}.Run(fast_path);
        // clang-format on
    }
  }
  for (int64_t i = 0; post_ops.table && i < source.rows; ++i) {
    uint8_t* row = static_cast<uint8_t*>(buffers.output.data) + (source.row + i) * buffers.output.row_stride;
    LookUp(post_ops.table, row + source.column, row + source.column, source.columns);
  }
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
