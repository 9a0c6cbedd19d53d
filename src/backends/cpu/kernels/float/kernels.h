// The interface of the float kernels: a table of function pointers, of which each instruction set has its own. Kernels
// see only pointers, sizes and strides, and strides count elements. No kernel reads or writes outside the elements that
// it is given.
#pragma once

#include <cstdint>

#include "ir/op.h"

namespace hb::cpu {

// A GEMM's right operand and result are cut into strips of this many columns.
inline constexpr int64_t kStrip = 64;
inline constexpr int64_t kFewColumns = 4;

// A kernel that streams its weights prefetches up to this many bytes beyond those that it reads.
inline constexpr int64_t kStreamReach = 65536;
inline constexpr int64_t kMostStreamingRows = 3;

// The limits of a clamp. The defaults change nothing, and NaN always passes through.
struct Bounds {
  float low = -__builtin_huge_valf(), high = __builtin_huge_valf();
};

// The type of packed weights. Those of many models are exact in bfloat16 or fp16, and then take half the bandwidth.
enum class Storage : uint8_t { kFloat, kBFloat16, kFloat16 };

// The arguments of a GEMM: c = clamp(a x b + bias + addend). `bias` is by column. `addend` may be `c` itself.
struct Gemm {
  int64_t rows, columns;
  // A row of `a` consists of `segments` runs of `depth` floats. For a MatMul there is one, at a + row * a_stride. A
  // convolution gives `taps` instead of `a`, and then run s starts at taps[s * a_stride + row].
  int64_t depth, segments = 1;
  const float* a = nullptr;
  const float* const* taps = nullptr;
  const float* padding = nullptr;  // the run of zeros that taps outside the image point to, which may be skipped
  int64_t a_stride;
  const void* b;  // as FloatKernels::pack wrote it
  // 16-bit storage requires a whole strip of columns, no `taps`, and room at `widened` for all of `b` as floats.
  Storage storage = Storage::kFloat;
  float* widened = nullptr;
  const float* bias = nullptr;
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  float* c;
  int64_t c_stride;
  Bounds bounds;
  // Memory that the next GEMM will read. It is fetched into the cache during this one.
  const void* prefetch = nullptr;
  int64_t prefetch_bytes = 0;
  // Whether `b` and the memory after it come from main memory, and are read once. There must be at most
  // kMostStreamingRows rows, and `prefetch` is then ignored.
  bool streams = false;
  // Matrices of the shape of `c` that are probably not in the cache, and are needed when a tile is done or soon after.
  // Each tile's part of them is fetched while the tile is computed.
  struct ColdMatrix {
    const float* data = nullptr;
    int64_t stride = 0;
  } cold[2];
};

// A two-dimensional piece of a tensor. Its size and type are passed beside it. A stride of zero broadcasts.
struct Block {
  void* data;
  int64_t row_stride, column_stride;
};

// How a tensor's elements encode floats: value = (element - zero_point) * scale.
struct ElementFormat {
  DType dtype = DType::kFloat32;
  float scale = 1, zero_point = 0;
};

// One elementwise primitive on floats, with bools as 0 and 1. kCast copies. kConvert quantizes to `format` and
// dequantizes again.
struct ElementwiseFormula {
  Op op;
  Bounds bounds;         // for kClip
  ElementFormat format;  // for kConvert
  float alpha = 0;       // for kElu
  bool gates = false;    // for kSigmoid: the result is multiplied by the operand, as in SiLU
};

// The arguments for one output row of a pooling, or of a convolution that is depthwise or has narrow groups.
struct WindowRow {
  const float* const* rows;  // the input rows under the window, null where it hangs over the image
  int64_t height, width;     // of the window
  // All along the row. `left` is the padding before it, and `input_stride` the distance from pixel to pixel.
  int64_t stride, dilation, left, input_width, input_stride;
  float* output;
  int64_t output_width, output_stride, channels;
  int64_t group = 1;  // the channels of a group, in the input as in the output: 1, 4, 8 or 16
  // [height, width, group, channels]. The element at [k, c] is the weight from input channel c to output channel c ^ k.
  const float* filter = nullptr;
  const float* bias = nullptr;
  Bounds bounds;
  bool counts_padding = false;  // whether an average divides by the whole window
};

// A position between two input pixels, which have the indices `below` and `above`. `weight` is the share of the second.
struct ResizeSample {
  int64_t below, above;
  float weight;
};

// The arguments for one output row of a bilinear resize, which mixes the input rows `below` and `above`.
struct ResizeRow {
  const float *below, *above;
  float weight;
  int64_t input_stride;
  const ResizeSample* columns;
  float* output;
  int64_t output_width, output_stride, channels;
};

// The arguments for transforming one Winograd tile's input. A tile of m x m outputs reads (m + 2) x (m + 2) pixels, and
// has as many "points" in the transformed domain. Each point holds all channels.
struct WinogradInput {
  const float* const* pixels;  // row by row
  int64_t channels;
  float* points;
  int64_t point_stride;
};
// The arguments for transforming one tile back, with the bias, the addend and the clamp of a Gemm.
struct WinogradOutput {
  const float* points;
  int64_t point_stride, channels;
  int64_t height, width;  // the part of the tile that is inside the image
  const float* bias;
  const float* addend;
  int64_t addend_stride;
  float* output;
  int64_t output_stride, image_width;
  Bounds bounds;
};
struct WinogradKernels {
  // Transforms `count` 3x3 filters, from [9][count] to [points][count].
  void (*filter)(const float* taps, int64_t tap_stride, float* points, int64_t point_stride, int64_t count);
  void (*input)(const WinogradInput& tile);
  void (*output)(const WinogradOutput& tile);
};

// The arguments of a LayerNorm, which `centers` each row on its mean, or of an RmsNorm, which does not.
struct NormRows {
  const float* input;
  float* output;
  int64_t rows, width, input_stride, output_stride;
  const float *gamma, *beta;  // beta may be null
  float epsilon;
  bool centers;
};

// The arguments of a softmax along rows. `output` may be `input`.
struct SoftmaxRows {
  const float* input;
  float* output;
  int64_t rows, width, input_stride, output_stride;
  // Attention runs an online softmax, one block of keys at a time. It passes each row's running maximum in `peaks` and
  // running sum in `totals`. The kernel updates both, outputs exp(input - peak) without normalizing, and sets `shrink`
  // to the factor by which earlier results must be scaled. If `peaks` is null, the rows are whole and are normalized.
  float *peaks = nullptr, *totals = nullptr, *shrink = nullptr;
};

// The most queries that an attention kernel takes, and the most keys whose scores it holds at a time.
inline constexpr int64_t kAttendingQueries = 64, kAttendedKeys = 96;

struct AttendingQuery {
  const float* features;
  const float* bias;  // by key position; null for all queries or for none
  float* result;
  int32_t first, last;  // the key positions that it sees
};

// The keys and values of `count` consecutive positions, from `position` on.
struct KeyRun {
  const float *keys, *values;
  int64_t key_stride, value_stride, position, count;
};

// The arguments of attention from some queries to some keys. Each result is the mean of the values by the softmax of
// the scores. To let results for other keys be mixed in, the kernel also gives each query's highest score in `peaks`,
// and its sum of exp(score - peak) in `totals`. Where that is zero, so is the result.
struct AttentionPart {
  const AttendingQuery* queries;
  int64_t query_count;
  KeyRun runs[3];
  int64_t depth, width;  // of a key and of a value
  float scale, softcap;
  float *peaks, *totals;
  float* scratch;  // kAttendingQueries * (2 * kAttendedKeys + depth + width) floats
};

struct FloatKernels {
  int64_t lanes;
  int64_t tile_rows;  // a GEMM is fastest if its rows are a multiple of this

  void (*multiply)(const Gemm& gemm);
  // The same for up to kFewColumns. Here `b` is floats, one whole column after another, and nothing is prefetched.
  void (*multiply_few)(const Gemm& gemm);
  // Lays `b` out for `multiply`, in depth * RoundUp(columns, lanes) floats. Its rows or its columns must be contiguous.
  void (*pack)(const Block& b, int64_t depth, int64_t columns, float* packed);
  // A vector times a transposed matrix that is not packed: c[j] is the dot product of `a` and row j of `b`.
  void (*dots)(const float* a, const float* b, int64_t b_stride, int64_t depth, float* c, int64_t count);
  // A vector times a matrix that is not packed: c += the sum over i of a[i] * (row i of b).
  void (*add_rows)(const float* a, const float* b, int64_t b_stride, int64_t count, float* c, int64_t columns);
  // `narrowest` finds the narrowest storage that holds all the values exactly, and `narrow` converts them to it.
  // `count` must be a multiple of `lanes`.
  Storage (*narrowest)(const float* values, int64_t count);
  void (*narrow)(Storage storage, const float* values, int64_t count, void* stored);
  // Replaces subnormal numbers by zero.
  void (*flush)(float* values, int64_t count);
  // target[i][j] = source[j][i]. It moves any 32-bit values unchanged.
  void (*transpose)(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
                    int64_t columns);

  // Applies an elementwise primitive. The inputs' column strides must be 0 or 1, and the output's must be 1. Returns
  // false, having done nothing, if the primitive has no vector form.
  bool (*map)(const ElementwiseFormula& formula, const Block* inputs, const Block& output, int64_t rows,
              int64_t columns);
  // These convert between floats and fp16, bool or integers of 8 and 16 bits. `store` rounds to even and saturates.
  void (*load)(const ElementFormat& format, const void* stored, float* floats, int64_t count);
  void (*store)(const ElementFormat& format, const float* floats, void* stored, int64_t count);

  void (*depthwise)(const WindowRow& row);
  void (*narrow_groups)(const WindowRow& row);
  void (*max_pool)(const WindowRow& row);
  void (*average_pool)(const WindowRow& row);
  void (*resize)(const ResizeRow& row);
  WinogradKernels winograd2, winograd4;

  void (*norm)(const NormRows& rows);
  void (*softmax)(const SoftmaxRows& rows);
  // With `attend_few`, every query sees all of the runs. With `attend_many`, a value that a query does not see is
  // multiplied by zero, so it spoils the result unless it is finite.
  void (*attend_few)(const AttentionPart& part);
  void (*attend_many)(const AttentionPart& part);
  // output[j] = factor * (the sum, maximum or minimum over i of input[i][j]). One stride of `input` must be 1.
  void (*reduce)(Op op, const Block& input, int64_t rows, int64_t columns, float factor, float* output);
};

}  // namespace hb::cpu
