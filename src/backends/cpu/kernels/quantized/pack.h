// Lays out the operands of an integer GEMM: the left one is staged in the LhsFormat, and the right one is packed. The
// sums of rows and of columns, which zero points call for, are made here too.
#pragma once

#include "backends/cpu/kernels/quantized/qgemm.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

template <class Quantized>
HWY_INLINE void StageRun(const Quantized* from, int64_t count, DType dtype, std::byte* staged, int64_t plane) {
  auto* to = reinterpret_cast<uint8_t*>(staged);
  const ByteVector flip = ByteFlip(SignBit(dtype) != 0);
  for (int64_t i = 0; i < count; i += kStripColumns / kLhsValueBytes) {
    if constexpr (kLhsFormat == LhsFormat::kWords) {
      hn::StoreU(hn::BitCast(kBytes, LoadWords(from + i, count - i, dtype)), kBytes, to + 2 * i);
    } else if constexpr (sizeof(Quantized) == 1) {
      hn::StoreU(LoadUpTo(kBytes, from + i, count - i) ^ flip, kBytes, to + i);
    } else {
      const int64_t half = Lesser(2 * kLanes, count - i);
      const ByteVector first = hn::BitCast(kBytes, LoadUpTo(kWords, from + i, half));
      const ByteVector second = hn::BitCast(kBytes, LoadUpTo(kWords, from + i + half, count - i - half));
      hn::StoreU(hn::ConcatOdd(kBytes, second, first) ^ flip, kBytes, to + i);
      hn::StoreU(hn::ConcatEven(kBytes, second, first) ^ ByteFlip(false), kBytes, to + plane + i);
    }
  }
}

HWY_FLATTEN inline void StageRuns(const void* quantized, const StridedRuns& runs, std::byte* staged, int64_t plane) {
  const bool is_dense = runs.stride == runs.length;
  const int64_t count = is_dense ? 1 : runs.count, length = is_dense ? runs.count * runs.length : runs.length;
  for (int64_t i = 0; i < count; ++i, staged += length * kLhsValueBytes) {
    if (IsByte(runs.dtype)) {
      StageRun(static_cast<const uint8_t*>(quantized) + i * runs.stride, length, runs.dtype, staged, plane);
    } else {
      StageRun(static_cast<const int16_t*>(quantized) + i * runs.stride, length, runs.dtype, staged, plane);
    }
  }
}

// A lane in which every byte or word is 1. A dot product with it sums the other operand.
inline constexpr int32_t kOnes = kLhsFormat == LhsFormat::kWords ? 0x00010001 : 0x01010101;

HWY_FLATTEN inline void SumRows(const QGemmArgs& p, const int64_t* starts, int64_t start_count, int64_t length,
                                int32_t* sums) {
  const int64_t bytes = length * kLhsValueBytes;
  for (int64_t row = 0; row < p.row_count; ++row) {
    IntVector sum = hn::Zero(kInts);
    for (int64_t s = 0; s < start_count; ++s) {
      const auto* from = reinterpret_cast<const uint8_t*>(p.a + p.rows[row] + starts[s]);
      for (int64_t i = 0; i < bytes; i += kStripColumns) {
        sum = Dot(sum, hn::BitCast(kInts, LoadUpTo(kBytes, from + i, bytes - i)), SplatInt(kOnes));
      }
    }
    sums[row] = hn::ReduceSum(kInts, sum);
  }
}

// Packs one vector: up to kGroup rows of up to kLanes columns, column by column. What is missing becomes zero.
HWY_INLINE void PackGroup(const uint8_t* from, const Block& b, uint8_t flip, int64_t rows, int64_t columns,
                          uint8_t* to) {
  const bool is_whole = rows == kGroup && columns == kLanes;
  if (is_whole && b.row_stride == 1) {
    for (int64_t j = 0; j < kLanes; ++j) hwy::CopyBytes<kGroup>(from + j * b.column_stride, to + j * kGroup);
    const hn::CappedTag<uint8_t, kPackedVector> d;
    for (int64_t i = 0; i < kPackedVector; i += hn::MaxLanes(d)) {
      hn::StoreU(hn::LoadU(d, to + i) ^ hn::Set(d, flip), d, to + i);
    }
  } else if (is_whole && b.column_stride == 1 && kGroup <= 4) {
    const hn::Rebind<uint8_t, Floats> d;
    const auto row = [&](int i) { return hn::LoadU(d, from + i * b.row_stride) ^ hn::Set(d, flip); };
    if constexpr (kGroup == 2) hn::StoreInterleaved2(row(0), row(1), d, to);
    if constexpr (kGroup == 4) hn::StoreInterleaved4(row(0), row(1), row(2), row(3), d, to);
  } else {
    hwy::ZeroBytes<kPackedVector>(to);
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) to[j * kGroup + i] = from[i * b.row_stride + j * b.column_stride] ^ flip;
    }
  }
}

// Sums each column of a packed panel, by multiplying a row of ones by it.
HWY_INLINE void SumColumns(const int8_t* panel, int64_t depth, int64_t columns, int32_t* sums) {
  constexpr int64_t kChunk = 256;
  int32_t ones[kChunk], part[kStripColumns];
  for (int32_t& cell : ones) cell = kOnes;
  for (int64_t j = 0; j < columns; ++j) sums[j] = 0;
  const int64_t start = 0;
  ByteSpan span{};
  TileTask task{reinterpret_cast<const std::byte*>(ones), &start, &span, &span + 1, panel, part, nullptr, 0};
  task.prefetch = reinterpret_cast<const char*>(panel);
  for (int64_t bytes = depth * kLhsValueBytes; bytes > 0; bytes -= span.end) {
    span.end = Lesser(bytes, sizeof(ones));
    TileFor(1, columns)(task);
    for (int64_t j = 0; j < columns; ++j) sums[j] += part[j];
  }
}

HWY_FLATTEN inline void PackStrip(const Block& b, DType dtype, int64_t segments, int64_t length, int64_t columns,
                                  int8_t* packed, int32_t* column_sums) {
  const uint8_t flip = dtype == DType::kUInt8 ? 0x80 : 0;
  for (int64_t first = 0; first < columns; first += kPanelColumns) {
    const int64_t end = Lesser(first + kPanelColumns, columns);
    const int8_t* panel = packed;
    int64_t depth = 0;
    for (int64_t segment = 0; segment < segments; ++segment) {
      for (int64_t k = 0; k < length; k += kGroup, depth += kGroup) {
        const uint8_t* row = static_cast<const uint8_t*>(b.data) + (segment * length + k) * b.row_stride;
        for (int64_t j = first; j < end; j += kLanes, packed += kPackedVector) {
          PackGroup(row + j * b.column_stride, b, flip, Lesser(kGroup, length - k), Lesser(kLanes, end - j),
                    reinterpret_cast<uint8_t*>(packed));
        }
      }
    }
    SumColumns(panel, depth, end - first, column_sums + first);
  }
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
