// The interface of the quantized kernels: two tables of function pointers for each instruction set. Like the float
// kernels, they see only pointers, sizes and strides.
//
// A "level" is a quantized value less its zero point, so the dequantized value is the level times the scale. A "word"
// is an int16, and a "line" is a row of an image.
#pragma once

#include "backends/cpu/kernels/float/kernels.h"

namespace hb::cpu::quantized {

// A kernel may read or write this many bytes past the end of scratch memory, and read as far past packed weights.
inline constexpr int64_t kSlack = 256;
// A sum of up to this many products of two 9-bit levels fits 32 bits.
inline constexpr int64_t kMaxDepth = 32768;
// A sum of up to this many products of a 16-bit and an 8-bit value fits 32 bits.
inline constexpr int64_t kLongestSpan = 504;
// The largest QGemmKernels::strip of any instruction set, for arrays on the stack.
inline constexpr int64_t kWidestStrip = 64;

// A tensor's element type and zero point. The default stands for plain floats, whose levels are their values.
struct QuantType {
  DType dtype = DType::kFloat32;
  int32_t zero_point = 0;
};

// The type that the dot-product instruction needs for the left operand of a GEMM. To convert a quantized value, a
// signed one is first made unsigned by flipping its sign bit.
enum class LhsFormat : uint8_t {
  kUnsignedBytes,  // uint8; a row of 16-bit values becomes a row of high bytes and a row of low bytes
  kSignedBytes,    // int8; the same, with 128 subtracted from each byte
  kWords,          // int16; a byte is widened, and a 16-bit value has 32768 subtracted
};

// A range of bytes, counted from the start of a row. It holds a multiple of QGemmKernels::group values.
struct ByteSpan {
  int64_t begin, end;
};

// The arguments of an integer GEMM: sums = a x b, exactly, with no regard to zero points. A row of `a` is in the
// LhsFormat, and consists of its `spans`, one after another.
struct QGemmArgs {
  const std::byte* a;
  const int64_t* rows;  // where each row starts, in bytes from `a`
  int64_t row_count;
  const ByteSpan* spans;
  int64_t span_count, depth;
  const int8_t* b;  // one strip, as QGemmKernels::pack wrote it
  int64_t columns;
  int32_t* sums;  // its rows are QGemmKernels::strip apart
  // Set for 16-bit values in the format of words, whose sums could overflow. Each row then gives two rows of sums, a
  // high and a low one, as it does in the formats of bytes.
  bool splits = false;
  // Memory that the next GEMM will read. It is fetched into the cache during this one.
  const int8_t* prefetch = nullptr;
  int64_t prefetch_bytes = 0;
};

// Describes `count` runs of `length` quantized values each, whose starts are `stride` values apart.
struct StridedRuns {
  DType dtype;
  int64_t count, length, stride;
};

// The arguments for one output line of a depthwise convolution. Each 32-bit cell of `cells` and `filter` holds several
// taps of one channel: four bytes or two words, from lines above one another. A kernel may round the channels up to a
// multiple of 16.
struct DepthwiseLine {
  const uint32_t* cells;
  const int64_t* taps;  // where each tap is, in cells from the pixel's first
  int64_t tap_count, pixel_stride, pixels, channels;
  const uint32_t* filter;
  int64_t filter_stride;
  int32_t* sums;
  int64_t sums_stride;
};
struct DepthwiseKernels {
  // Makes cells from four input lines if they are to hold bytes, or from two for words.
  void (*interleave)(const void* const* lines, const StridedRuns& runs, uint32_t* cells);
  void (*convolve)(const DepthwiseLine& line);
};

// Winograd's F(4x4, 3x3) in integers. A tile of 6x6 bytes is transformed into 36 points, each point is multiplied by
// the filter's, and the results are transformed into 4x4 sums.
struct WinogradTransforms {
  void (*transform_input)(const uint8_t* const* pixels, DType dtype, int64_t channels, int16_t* points,
                          int64_t point_stride);
  // A GEMM in which both operands are words, in groups of two.
  void (*multiply)(const QGemmArgs& args);
  // In `sums`, the pixels of a line are QGemmKernels::strip apart.
  void (*transform_output)(const int32_t* points, int64_t point_stride, int64_t columns, int32_t* sums,
                           int64_t line_stride);
};

// How the zero points of block-quantized weights are held. The value is the size of one, in bytes.
enum class BlockZeros : uint8_t {
  kMiddle = 0,  // all are the middle of the weights' range
  kBytes = 1,
  kFloats = 4,
};

// A few columns of block-quantized weights. For each block along the depth, a panel holds a header of the columns'
// scales and zero points, and then rows of one unit for each column. A unit is 4 bytes of consecutive weights, from the
// low bits up, or as many as RoundedBlockKernels::unit says.
struct BlockPanel {
  const std::byte* data;
  int64_t bits, block_size, blocks;  // `bits` is 4 or 8
  Storage scales;
  BlockZeros zeros;
  int64_t header_bytes, bytes;  // of one header, and of the panel
};

// Products of block-quantized weights and activations that are rounded to int8 in the same blocks. The block size must
// be a multiple of 16, and at most kMaxDepth.
struct RoundedBlockKernels {
  int64_t unit, tile_rows;
  bool is_signed;  // whether the panels must hold each weight less the middle of the range, in two's complement
  int64_t (*row_bytes)(const BlockPanel& panel);  // of a rounded row, of which it uses about half
  // Rounds `count` rows of `depth` floats. There must be room for an even number of rows. This and `multiply` may be
  // given a part that starts at a multiple of `tile_rows`, and ends at one or with the last row.
  void (*round)(const BlockPanel& panel, const float* rows, int64_t stride, int64_t count, int64_t depth,
                std::byte* rounded);
  // Writes RowKernels::block_columns sums for each row, kStrip apart. It prefetches the memory after the panel, and
  // with `streams` it may go as far as kStreamReach.
  void (*multiply)(const BlockPanel& panel, const std::byte* rounded, int64_t rows, float* sums, bool streams);
};

// The kernels that depend on the integer dot-product instruction.
struct QGemmKernels {
  LhsFormat lhs_format;
  int64_t group;  // how many neighboring products one instruction adds to a sum
  // The columns in a vector, in a register tile and in one call of `multiply`, and the rows in a register tile.
  int64_t lanes, panel, strip, tile_rows;

  // Copies the runs to `staged`, one after another, and converts them to `lhs_format`. Where 16-bit values become two
  // planes of bytes, the low bytes are `plane` bytes after the high ones.
  void (*stage)(const void* quantized, const StridedRuns& runs, std::byte* staged, int64_t plane);
  // Sums each row of `args.a`, over `length` values from each of `starts`. Weights with zero points need these sums.
  void (*sum_rows)(const QGemmArgs& args, const int64_t* starts, int64_t start_count, int64_t length, int32_t* sums);
  // Packs at most a strip of 8-bit columns as signed bytes, and sums each column. The depth consists of `segments` runs
  // of `length` values. Each run is padded to a multiple of `group`, and the columns to a multiple of `lanes`.
  void (*pack)(const Block& b, DType dtype, int64_t segments, int64_t length, int64_t columns, int8_t* packed,
               int32_t* column_sums);
  void (*multiply)(const QGemmArgs& args);
  RoundedBlockKernels blocks;
  DepthwiseKernels depthwise_bytes, depthwise_words;  // the first is null if `lhs_format` is kWords
  WinogradTransforms winograd;                        // null where multiplying words is too slow for it to gain
};

// The integer GEMM on Intel's AMX, for weights that VNNI's QGemmKernels packed.
struct AmxKernels {
  // The rows and the depth of one product of tiles, and how many bytes past a strip of weights it may read.
  static constexpr int64_t kRows = 16, kDepth = 64, kReach = (kDepth - 4) * kWidestStrip;

  // The shapes of a thread's tile registers, as the instruction ldtilecfg reads them. Palette 0 means that none is
  // used.
  struct alignas(64) Configuration {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  };

  // `multiply` may be called only between these two, on the same thread. Other libraries count on the configuration
  // that they left there, so `borrow` saves it and `give_back` restores it.
  void (*borrow)(Configuration& previous);
  void (*give_back)(const Configuration& previous);
  // As QGemmKernels::multiply, but it ignores `rows` and `spans`. The rows of `a` are `a_stride` bytes apart, and each
  // is padded with zeros to a multiple of kDepth. Both `a` and `sums` must have room for a multiple of kRows rows.
  void (*multiply)(const QGemmArgs& args, int64_t a_stride);
};

// Makes a level one that its tensor can hold: clamps it to `bounds`, and rounds it if the tensor is quantized.
struct RoundAndClamp {
  Bounds bounds;
  bool rounds = false;
};

// One elementwise node that is fused after a layer. It works on levels, held as floats.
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
  // Applied to x first. It is the rounding of the node before, which fusing must not lose.
  RoundAndClamp before;
};

inline constexpr int kMaxPostOps = 7;

// All that happens to a value between a layer and memory: the ops in order, a clamp, the conversion, and a table.
struct PostOps {
  int count = 0;
  PostOp ops[kMaxPostOps];
  Bounds bounds;                   // applied after the last op
  QuantType output;                // for int32, the exact sums are stored and there are no ops
  const uint8_t* table = nullptr;  // if not null, it maps each byte of the result
};

// Where the tensor operand of each PostOp is, and where the result goes. Column strides must be 0 or 1.
struct PostOpBuffers {
  Block operands[kMaxPostOps], output;
};

// Turns the raw sums of a GEMM into sums over levels, by taking the zero points out, and then scales them and adds the
// bias. The arrays are by column.
struct SumCorrection {
  int32_t zero_point;                    // of the left operand, in its LhsFormat
  const int32_t* column_sums;            // of the right operand's levels
  const int32_t* zero_points = nullptr;  // of the right operand, as packed; null if all are 0
  const float* scales = nullptr;
  const float* bias = nullptr;
  float bias_factor = 1;
  bool is_split = false;  // whether two rows of sums make one: 256 times the first, plus the second
};

// The input of `requantize` for one rectangle of a result. With a `correction`, `values` are the int32 sums of a GEMM.
// Without, they are of `quant_type`, and their levels are taken. Either is then multiplied by `factor`.
struct RequantizeInput {
  int64_t row, column, rows, columns;
  Block values;  // starts at the rectangle's corner
  QuantType quant_type;
  float factor = 1;
  const SumCorrection* correction = nullptr;
  const int32_t* row_sums = nullptr;  // needed with SumCorrection::zero_points; starts at the rectangle's first row
};

// The arguments of a pooling: `count` windows of one size, `step` elements apart, that lie wholly inside the image.
struct PoolWindows {
  const void* data;
  QuantType quant_type;
  int64_t height, width, line_stride, pixel_stride, count, step, channels;
  void* output;
  int64_t output_stride;
};

// The quantized kernels that need no dot-product instruction.
struct RowKernels {
  int64_t block_columns;  // the columns of a BlockPanel

  // Runs `post_ops` on a rectangle and stores it. Each of `buffers` starts at row 0 and column 0 of the whole result.
  void (*requantize)(const RequantizeInput& source, const PostOps& post_ops, const PostOpBuffers& buffers);
  void (*look_up)(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count);
  // Turns `count` pixels of three planes into pixels of three channels.
  void (*interleave_planes)(int64_t element_size, const void* planes, int64_t plane_stride, void* pixels,
                            int64_t count);
  void (*max_pool)(const PoolWindows& windows);
  // Writes floats: `factor` times the sum of the levels in each window.
  void (*sum_pool)(const PoolWindows& windows, float factor);

  // Converts a row of `depth` floats to what `block_dots` takes, which is block_size + 1 floats for each block.
  void (*prepare_row)(const BlockPanel& panel, const float* row, int64_t depth, float* prepared);
  // Multiplies one prepared row by a panel, and writes `block_columns` sums.
  void (*block_dots)(const BlockPanel& panel, const float* prepared, float* sums);
  // Dequantizes `count` rows of a panel, from row `first`, which is a multiple of 8. It may write up to 7 rows more.
  void (*widen_blocks)(const BlockPanel& panel, int64_t first, int64_t count, float* dequantized, int64_t stride);
};

}  // namespace hb::cpu::quantized
