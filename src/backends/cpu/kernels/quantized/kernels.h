// The kernels for quantised tensors, as tables for each instruction set. Like the float ones, they see only pointers,
// sizes and strides. A kernel that writes to scratch memory may write up to kSlack bytes past its end, and one that
// reads scratch memory or packed weights may read as far.
#pragma once

#include "backends/cpu/kernels/float/kernels.h"

namespace hb::cpu::quantized {

inline constexpr int64_t kSlack = 256;
// Up to this many products, a sum of 9-bit by 9-bit numbers fits 32 bits.
inline constexpr int64_t kMaxDepth = 32768;
// Up to this many, so does a sum of 16-bit by 8-bit numbers.
inline constexpr int64_t kLongestSpan = 504;
// The largest QGemmKernels::strip of any instruction set, for arrays on the stack.
inline constexpr int64_t kWidestStrip = 64;

// Stored values count steps from a zero point. Floats have none.
struct QuantType {
  DType dtype = DType::kFloat32;
  int32_t zero_point = 0;
};

// How a left operand is laid out for the instruction that multiplies it. A value is first made unsigned.
enum class LhsFormat : uint8_t {
  kUnsignedBytes,  // a 16-bit value becomes two rows: of its high bytes, and of its low bytes
  kSignedBytes,    // the same, less 128 in each byte
  kWords,          // int16; a 16-bit value less 32768
};

// Bytes from the start of a row. The length is a multiple of the group.
struct ByteSpan {
  int64_t begin, end;
};

// sums = a x b, exactly. A row of `a` is its spans, one after another.
struct QGemmArgs {
  const std::byte* a;
  const int64_t* rows;  // in bytes from `a`
  int64_t row_count;
  const ByteSpan* spans;
  int64_t span_count, depth;
  const int8_t* b;  // one strip, as `pack` wrote it
  int64_t columns;
  int32_t* sums;  // rows of a whole strip
  // For 16-bit values as words: each row gives two rows of sums, as it would have in bytes.
  bool splits = false;
  // What the next product will read. It is fetched into the cache during this one.
  const int8_t* prefetch = nullptr;
  int64_t prefetch_bytes = 0;
};

// `count` runs of `length` stored values, `stride` values apart.
struct StridedRuns {
  DType dtype;
  int64_t count, length, stride;
};

// One line of a depthwise convolution. Each 32-bit cell of `cells` and `filter` holds a group of taps of one channel.
struct DepthwiseLine {
  const uint32_t* cells;
  const int64_t* taps;  // in cells from those of the pixel
  int64_t tap_count, pixel_stride, pixels, channels;
  const uint32_t* filter;
  int64_t filter_stride;
  int32_t* sums;
  int64_t sums_stride;
};
struct DepthwiseKernels {
  // From four lines for bytes, or two for words.
  void (*interleave)(const void* const* lines, const StridedRuns& runs, uint32_t* cells);
  void (*convolve)(const DepthwiseLine& line);
};

// A tile of 6x6 bytes becomes 36 points, each point is multiplied by the filter's, and the products give 4x4 sums.
struct WinogradTransforms {
  void (*transform_input)(const uint8_t* const* pixels, DType dtype, int64_t channels, int16_t* points,
                          int64_t point_stride);
  // Both operands are words, in groups of two.
  void (*multiply)(const QGemmArgs& args);
  // The sums of a line's pixels are a strip apart.
  void (*transform_output)(const int32_t* points, int64_t point_stride, int64_t columns, int32_t* sums,
                           int64_t line_stride);
};

struct QGemmKernels {
  LhsFormat lhs_format;
  int64_t group;  // this many neighbouring products go into a sum at once
  int64_t lanes, panel, strip, tile_rows;

  // Writes the runs one after another in the form. The second plane of bytes is `plane` bytes after the first.
  void (*stage)(const void* quantized, const StridedRuns& runs, std::byte* staged, int64_t plane);
  // The sum of each row, over `length` staged values from each of `starts`.
  void (*sum_rows)(const QGemmArgs& args, const int64_t* starts, int64_t start_count, int64_t length, int32_t* sums);
  // Packs at most a strip of 8-bit columns as signed bytes, and sums each. The depth is `segments` of `length`, each
  // padded to the group, and the columns are padded to the lanes.
  void (*pack)(const Block& b, DType dtype, int64_t segments, int64_t length, int64_t columns, int8_t* packed,
               int32_t* column_sums);
  void (*multiply)(const QGemmArgs& args);
  DepthwiseKernels depthwise_bytes, depthwise_words;  // the first is null if the form is words
  WinogradTransforms winograd;                        // null where words are too slow for it
};

// What makes a value one that its tensor can hold.
struct RoundAndClamp {
  Bounds bounds;
  bool rounds = false;
};

// One elementwise node. Values count steps from their zero points.
struct PostOp {
  enum Action : uint8_t {
    kAffine,    // x * factor + other
    kDivide,    // x / factor
    kAdd,       // x * factor + operand * other
    kMultiply,  // x * operand * factor
    kGelu,      // gelu(x * factor) * other
  };
  Action action;
  float factor, other;
  QuantType operand;
  RoundAndClamp before;
};

inline constexpr int kMaxPostOps = 7;

struct PostOps {
  int count = 0;
  PostOp ops[kMaxPostOps];
  Bounds bounds;                   // of the result
  QuantType output;                // int32 takes the exact sums, and no stages
  const uint8_t* table = nullptr;  // maps each byte of the result
};

// Column strides are 0 or 1.
struct PostOpBuffers {
  Block operands[kMaxPostOps], output;
};

// What makes a raw sum the product of two operands' steps, and then a real number. The arrays are by column.
struct SumCorrection {
  int32_t zero_point;                    // of the left operand, in its form
  const int32_t* column_sums;            // of the right operand's steps
  const int32_t* zero_points = nullptr;  // of the right operand, as packed; null if all are 0
  const float* scales = nullptr;
  const float* bias = nullptr;
  float bias_factor = 1;
  bool is_split = false;  // two rows of sums make one: 256 times the first, plus the second
};

// A rectangle of a result, and what it is made from: factor * (steps of `values`), or sums and their correction.
struct RequantizeInput {
  int64_t row, column, rows, columns;
  Block values;  // from the rectangle's corner
  QuantType quant_type;
  float factor = 1;
  const SumCorrection* correction = nullptr;
  const int32_t* row_sums = nullptr;  // needed with Correction::zero_points; from the rectangle's first row
};

// `count` windows of one size, `step` apart, that lie inside the image.
struct PoolWindows {
  const void* data;
  QuantType quant_type;
  int64_t height, width, line_stride, pixel_stride, count, step, channels;
  void* output;
  int64_t output_stride;
};

// Weights in blocks along the depth, in panels of a few columns. For each block a panel has the columns' scales, their
// zero points, and then rows of 32-bit words, each with consecutive values of one column from its low bits up.
struct BlockPanel {
  const std::byte* data;
  int64_t bits, block_size, blocks;  // 4 or 8 bits
  bool has_byte_zeros;               // else they are floats
};

struct RowKernels {
  int64_t block_columns;  // of a BlockPanel

  void (*requantize)(const RequantizeInput& source, const PostOps& post_ops, const PostOpBuffers& buffers);
  void (*look_up)(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count);
  // Makes pixels of three planes.
  void (*interleave_planes)(int64_t element_size, const void* planes, int64_t plane_stride, void* pixels,
                            int64_t count);
  void (*max_pool)(const PoolWindows& windows);
  // Writes floats: factor * the sum of the steps.
  void (*sum_pool)(const PoolWindows& windows, float factor);

  // Makes what `block_dots` takes of a row of `depth` floats: block_size + 1 floats for each block.
  void (*prepare_row)(const BlockPanel& panel, const float* row, int64_t depth, float* prepared);
  void (*block_dots)(const BlockPanel& panel, const float* prepared, float* sums);
  // The real weights of `count` rows from `first`, which is a multiple of 8. It may write up to 7 rows more.
  void (*widen_blocks)(const BlockPanel& panel, int64_t first, int64_t count, float* dequantized, int64_t stride);
};

}  // namespace hb::cpu::quantized
