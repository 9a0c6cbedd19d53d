// An exact integer GEMM, for MatMuls and convolutions. The result's rows are cut into patches. A thread loads the input
// of a patch once, and multiplies it by one strip of the packed right operand after another.
#pragma once

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/quantized/packing.h"

namespace hb::cpu::quantized {

// The left operand, as an image under a window. A MatMul's matrix is an image of one line, with a pixel for each row.
struct Image {
  SlidingWindow window;
  DType dtype;
  int64_t channels;
  int64_t image_stride, line_stride, pixel_stride;
};
Image ImageOfMatrix(DType dtype, int64_t rows, int64_t columns, int64_t stride);

// A piece of the result: whole lines of one image, or part of one line. Either way its rows are consecutive.
struct Patch {
  int64_t image;
  IndexRange y, x;
};

// The number of patches down and across each image.
struct Tiling {
  int64_t down, across;
};

// The right operand, as QPackedLayout describes it, and what scales and shifts the sums.
struct PackedRhs {
  const std::byte* packed;
  bool has_scales;
  float factor;  // multiplies every sum
  const float* bias = nullptr;
  float bias_factor = 1;
};

class QGemm {
 public:
  // The scratch has room for a patch of at least this many rows, however small the cache is.
  static constexpr int64_t kRows = 48;

  QGemm(const Machine& machine, const Image& image, const QPackedLayout& layout, bool is_symmetric);

  const QPackedLayout& layout() const { return layout_; }
  size_t scratch_bytes() const { return scratch_bytes_; }

  // The coarsest tiling that suits the cache and keeps the team's threads evenly busy.
  Tiling TilingFor(const Team& team) const;
  int64_t PatchCount(const Tiling& tiling) const { return image_.window.batch * tiling.down * tiling.across; }
  Patch PatchAt(const Tiling& tiling, int64_t index) const;

  // Prepares `scratch` for multiplying a patch. If the kernel cannot read the input in place, this also stages it
  // there: a copy that is padded and in the kernel's LhsFormat. For AMX it then gathers each window into one row.
  void Load(const std::byte* source, int32_t zero_point, const Patch& patch, std::byte* scratch) const;
  // Multiplies the patch that Load prepared by one strip, and runs `post_ops` on the sums. It prefetches `next_strip`,
  // unless that equals `strip` or the patch is one row of bytes.
  void Multiply(const std::byte* source, int32_t zero_point, const Patch& patch, const std::byte* scratch,
                const PackedRhs& right, int64_t strip, int64_t next_strip, const PostOps& post_ops,
                const PostOpBuffers& buffers) const;

 private:
  void FindSpans(int64_t line_bytes, int64_t pixel_bytes);
  void StagePatch(const std::byte* source, int32_t zero_point, const Patch& patch, std::byte* staged) const;
  void Fill(int32_t zero_point, int64_t pixels, std::byte* staged) const;
  void SumRows(const std::byte* source, int64_t rows, std::byte* scratch) const;
  void GatherRows(const std::byte* source, int64_t rows, std::byte* scratch) const;
  const std::byte* Origin(const std::byte* source, const std::byte* scratch, int64_t group) const;

  const RowKernels& row_kernels_;
  const AmxKernels* amx_ = nullptr;  // null if the machine has no AMX, or if its tiles would be mostly empty
  Image image_;
  QPackedLayout layout_;
  bool is_symmetric_, is_wide_, is_staged_;
  int64_t planes_, value_bytes_;  // in the LhsFormat; 16-bit values as bytes make two planes
  int64_t tile_rows_;
  Tiling coarsest_;
  int64_t line_bytes_, pixel_bytes_, plane_bytes_ = 0;  // strides of the input as the kernel reads it
  std::vector<int64_t> segment_starts_;
  std::vector<ByteSpan> spans_;
  int64_t most_rows_, row_sums_offset_, plane_sums_offset_, staged_offset_, scratch_bytes_;
  // For AMX: the bytes from one gathered row to the next, from one group's rows to the next, and before the first.
  int64_t gathered_stride_ = 0, gathered_group_bytes_, gathered_offset_;
};

}  // namespace hb::cpu::quantized
