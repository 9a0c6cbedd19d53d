// An exact product of stored integers, patch by patch of its result and strip by strip of its right operand.
#pragma once

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/quantized/packing.h"

namespace hb::cpu::quantized {

// The left operand is an image under a window. A matrix is an image of one line.
struct Image {
  SlidingWindow window;
  DType dtype;
  int64_t channels;
  int64_t image_stride, line_stride, pixel_stride;
};
Image ImageOfMatrix(DType dtype, int64_t rows, int64_t columns, int64_t stride);

// Whole lines of one image of the result, or part of one line. Either way they are neighbouring rows.
struct Patch {
  int64_t image;
  IndexRange y, x;
};

// The number of patches down and across each image.
struct Tiling {
  int64_t down, across;
};

struct PackedRhs {
  const std::byte* packed;
  bool has_scales;
  float factor;  // scales every sum
  const float* bias = nullptr;
  float bias_factor = 1;
};

class QGemm {
 public:
  // A patch may always have this many rows.
  static constexpr int64_t kRows = 48;

  QGemm(const Machine& machine, const Image& image, const QPackedLayout& layout, bool is_symmetric);

  const QPackedLayout& layout() const { return layout_; }
  size_t scratch_bytes() const { return scratch_bytes_; }

  // The coarsest cut that suits the cache and keeps the threads evenly busy.
  Tiling TilingFor(int64_t threads) const;
  int64_t PatchCount(const Tiling& tiling) const { return image_.window.batch * tiling.down * tiling.across; }
  Patch PatchAt(const Tiling& tiling, int64_t index) const;

  // Readies what is under the patch, in `scratch`: padded, and in the kernels' form if it is not so already.
  void Load(const std::byte* source, int32_t zero_point, const Patch& patch, std::byte* scratch) const;
  // After Load. `next_strip` is the one to prefetch.
  void Multiply(const std::byte* source, int32_t zero_point, const Patch& patch, const std::byte* scratch,
                const PackedRhs& right, int64_t strip, int64_t next_strip, const PostOps& post_ops,
                const PostOpBuffers& buffers) const;

 private:
  void FindSpans(int64_t line_bytes, int64_t pixel_bytes);
  void StagePatch(const std::byte* source, int32_t zero_point, const Patch& patch, std::byte* staged) const;
  void Fill(int32_t zero_point, int64_t pixels, std::byte* staged) const;
  void SumRows(const std::byte* source, int64_t rows, std::byte* scratch) const;
  const std::byte* Origin(const std::byte* source, const std::byte* scratch, int64_t group) const;

  const RowKernels& row_kernels_;
  Image image_;
  QPackedLayout layout_;
  bool is_symmetric_, is_wide_, is_staged_;
  int64_t planes_, value_bytes_;  // in the form
  Tiling coarsest_;
  int64_t line_bytes_, pixel_bytes_, plane_bytes_ = 0;  // of what the kernels read
  std::vector<int64_t> segment_starts_;
  std::vector<ByteSpan> spans_;
  int64_t most_rows_, row_sums_offset_, plane_sums_offset_, staged_offset_, scratch_bytes_;
};

}  // namespace hb::cpu::quantized
