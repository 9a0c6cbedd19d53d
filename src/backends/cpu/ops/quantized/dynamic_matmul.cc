#include "backends/cpu/ops/quantized/dynamic_matmul.h"

#include "backends/cpu/ops/quantized/epilogue.h"

namespace hb::cpu::integer {

MatrixProduct::MatrixProduct(Builder& builder, Value node, int64_t left_stride)
    : MatrixProduct(builder, node, *FactorOf(node, 0), *FactorOf(node, 1), left_stride) {}

MatrixProduct::MatrixProduct(Builder& builder, Value node, const Factor& left, const Factor& right, int64_t left_stride)
    : depth_(left.stored.dim(node.attrs().Int(Key::kTransposeA) ? -2 : -1)),
      columns_(node.dim(-1)),
      left_type_(left.stored.dtype()),
      right_type_(right.stored.dtype()),
      left_zero_(builder, left),
      right_zero_(builder, right),
      factor_(static_cast<float>(double{ScaleOf(left.stored)} * ScaleOf(right.stored) / ScaleOf(node))) {
  if (right.is_wide()) return;
  const Machine& machine = builder.machine();
  integers_.emplace(machine, ImageOfMatrix(left_type_, Product::kRows, depth_, left_stride),
                    Packing(ProductKernelsOf(machine), 1, 1, depth_, columns_),
                    !right.live_zero_point && IsSymmetric(right_type_, {&right.zero_point, 1}));
}

size_t MatrixProduct::packed_bytes() const {
  return integers_ ? integers_->packing().bytes : depth_ * RoundUp(columns_, 16) * sizeof(float);
}

size_t MatrixProduct::scratch_bytes() const {
  return integers_ ? integers_->scratch_bytes() : RoundUp(depth_, 16) * kStrip * sizeof(float);
}

void MatrixProduct::Pack(const Run& run, const Block& right, std::byte* packed, std::byte* scratch) const {
  const int32_t zero_point = right_zero_.At(run);
  if (integers_) {
    const Packing& packing = integers_->packing();
    for (int64_t strip = 0; strip < packing.strips(); ++strip)
      packing.PackStrip(right, right_type_, {&zero_point, 1}, strip, packed);
    return;
  }
  const RowKernels& kernels = RowKernelsOf(run.machine);
  const Coding coding{right_type_, zero_point};
  auto* reals = PartAt<float>(scratch, 0);
  for (int64_t first = 0; first < columns_; first += kStrip) {
    const int64_t count = std::min(kStrip, columns_ - first);
    void* corner = static_cast<uint16_t*>(right.data) + first * right.column_stride;
    Block block{reals, kStrip, 1};
    if (right.column_stride == 1 || columns_ == 1) {
      ToReals(kernels, {corner, right.row_stride, 1}, coding, 1, depth_, count, reals, kStrip);
    } else {
      block = {reals, 1, RoundUp(depth_, 16)};
      ToReals(kernels, {corner, right.column_stride, 1}, coding, 1, count, depth_, reals, block.column_stride);
    }
    run.machine.floats.pack(block, depth_, count, PartAt<float>(packed, 0) + first * depth_);
  }
}

void MatrixProduct::Multiply(const Run& run, const Block& left, int64_t rows, const std::byte* packed,
                             const Pipeline& pipeline, const Places& places, std::byte* scratch) const {
  const int32_t zero_point = left_zero_.At(run);
  if (integers_) {
    const auto* source = static_cast<const std::byte*>(left.data);
    const Patch patch{0, {0, 1}, {0, rows}};
    integers_->Load(source, zero_point, patch, scratch);
    for (int64_t strip = 0; strip < integers_->packing().strips(); ++strip) {
      integers_->Multiply(source, zero_point, patch, scratch, {packed, false, factor_}, strip, strip, pipeline, places);
    }
    return;
  }
  static_assert(Product::kRows <= kStrip, "the scratch is sized for a strip");
  const RowKernels& kernels = RowKernelsOf(run.machine);
  auto* reals = PartAt<float>(scratch, 0);
  const int64_t stride = RoundUp(depth_, 16);
  ToReals(kernels, {left.data, left.row_stride, 1}, {left_type_, zero_point}, 1, rows, depth_, reals, stride);
  alignas(64) float sums[Product::kRows * kStrip];
  for (int64_t first = 0; first < columns_; first += kStrip) {
    const int64_t count = std::min(kStrip, columns_ - first);
    run.machine.floats.multiply({.rows = rows,
                                 .columns = count,
                                 .depth = depth_,
                                 .a = reals,
                                 .a_stride = stride,
                                 .b = PartAt<float>(packed, 0) + first * depth_,
                                 .c = sums,
                                 .c_stride = kStrip});
    kernels.requantize({0, first, rows, count, {sums, kStrip, 1}, {}, factor_}, pipeline, places);
  }
}

}  // namespace hb::cpu::integer
