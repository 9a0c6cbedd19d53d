// The float kernels, as one table for each instruction set. They see only pointers, sizes and strides; strides count
// elements. No kernel reads or writes outside the elements that it is given.
#pragma once

#include <cstdint>

#include "ir/op.h"

namespace hb::cpu {

// A product is computed in strips of this many columns.
inline constexpr int64_t kStrip = 64;

// NaN passes through.
struct Bounds {
  float low = -__builtin_huge_valf(), high = __builtin_huge_valf();
};

// How packed weights are held. Those of many models are exact in bfloat16 or fp16, and then take half the bandwidth.
enum class Storage : uint8_t { kFloat, kBFloat16, kFloat16 };

// c = clamp(a x b + bias + addend). `addend` may be `c`.
struct Gemm {
  int64_t rows, columns;
  // A row of `a` is `segments` runs of `depth` floats. Without `taps` there is one, at a + row * a_stride. With them,
  // run s starts at taps[s * a_stride + row].
  int64_t depth, segments = 1;
  const float* a = nullptr;
  const float* const* taps = nullptr;
  int64_t a_stride;
  const void* b;  // as `pack` wrote it
  // Narrow storage needs a whole strip, no taps, and room for `b` as floats.
  Storage storage = Storage::kFloat;
  float* widened = nullptr;
  const float* bias = nullptr;
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  float* c;
  int64_t c_stride;
  Bounds bounds;
  // What the next product will read. It is fetched into the cache during this one.
  const void* prefetch = nullptr;
  int64_t prefetch_bytes = 0;
};

// Two axes of a tensor. A stride of zero broadcasts.
struct Block {
  void* data;
  int64_t row_stride, column_stride;
};

// How real values are stored: real = (stored - zero_point) * scale.
struct ElementFormat {
  DType dtype = DType::kFloat32;
  float scale = 1, zero_point = 0;
};

// One elementwise primitive on floats, in which bools are 0 and 1. kCast copies; kConvert rounds to `format` and back.
struct ElementwiseFormula {
  Op op;
  Bounds bounds;         // of kClip
  ElementFormat format;  // of kConvert
};

// One output row of a depthwise convolution or a pooling.
struct WindowRow {
  const float* const* rows;  // the input rows under the window, null where it hangs over the image
  int64_t height, width;     // of the window
  int64_t stride, dilation, left, input_width, input_stride;
  float* output;
  int64_t output_width, output_stride, channels;
  const float* filter = nullptr;  // [height, width, channels]
  const float* bias = nullptr;
  Bounds bounds;
  bool counts_padding = false;  // of an average
};

// A place between two pixels. `weight` is the share of the one above.
struct ResizeSample {
  int64_t below, above;
  float weight;
};

// One output row of a bilinear resize.
struct ResizeRow {
  const float *below, *above;
  float weight;
  int64_t input_stride;
  const ResizeSample* columns;
  float* output;
  int64_t output_width, output_stride, channels;
};

// A Winograd tile of m x m outputs reads (m + 2) x (m + 2) inputs, and has as many points in the transformed domain.
struct WinogradInput {
  const float* const* pixels;  // row by row
  int64_t channels;
  float* points;
  int64_t point_stride;
};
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
  // From [9][count] to [points][count].
  void (*filter)(const float* taps, int64_t tap_stride, float* points, int64_t point_stride, int64_t count);
  void (*input)(const WinogradInput& tile);
  void (*output)(const WinogradOutput& tile);
};

struct NormRows {
  const float* input;
  float* output;
  int64_t rows, width, input_stride, output_stride;
  const float *gamma, *beta;  // beta may be null
  float epsilon;
  bool centers;
};

// One block of keys in a softmax that goes block by block. Scores become exp(score - peak).
struct SoftmaxRows {
  const float* input;
  float* output;
  int64_t rows, width, input_stride, output_stride;
  // For each row: the running peak and total, and the factor by which earlier results shrink. Without them the block
  // is the whole row, and is normalised.
  float *peaks = nullptr, *totals = nullptr, *shrink = nullptr;
};

struct FloatKernels {
  int64_t lanes;
  int64_t tile_rows;  // products are fastest on a multiple of this

  void (*multiply)(const Gemm& gemm);
  // `packed` takes depth * RoundUp(columns, lanes) floats. The rows or the columns of `b` must be contiguous.
  void (*pack)(const Block& b, int64_t depth, int64_t columns, float* packed);
  // c[j] = a . row j of b.
  void (*dots)(const float* a, const float* b, int64_t b_stride, int64_t depth, float* c, int64_t count);
  // c += the sum of a[i] * row i of b.
  void (*add_rows)(const float* a, const float* b, int64_t b_stride, int64_t count, float* c, int64_t columns);
  // The narrowest storage that is exact, and the conversion to it. `count` is a multiple of the lanes.
  Storage (*narrowest)(const float* values, int64_t count);
  void (*narrow)(Storage storage, const float* values, int64_t count, void* stored);
  // target[i][j] = source[j][i]. It moves any 32-bit values unchanged.
  void (*transpose)(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
                    int64_t columns);

  // Column strides are 0 or 1, and that of the output is 1. Returns false if the primitive has no vector form.
  bool (*map)(const ElementwiseFormula& formula, const Block* inputs, const Block& output, int64_t rows,
              int64_t columns);
  // For fp16, bool and integers of 8 and 16 bits. Storing rounds to even and saturates.
  void (*load)(const ElementFormat& format, const void* stored, float* floats, int64_t count);
  void (*store)(const ElementFormat& format, const float* floats, void* stored, int64_t count);

  void (*depthwise)(const WindowRow& row);
  void (*max_pool)(const WindowRow& row);
  void (*average_pool)(const WindowRow& row);
  void (*resize)(const ResizeRow& row);
  WinogradKernels winograd2, winograd4;

  void (*norm)(const NormRows& rows);
  void (*softmax)(const SoftmaxRows& rows);
  // output[j] = factor * (the sum, maximum or minimum over i of input[i][j]). One stride of `input` must be 1.
  void (*reduce)(Op op, const Block& input, int64_t rows, int64_t columns, float factor, float* output);
};

}  // namespace hb::cpu
