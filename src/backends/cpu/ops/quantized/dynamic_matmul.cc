#include "backends/cpu/ops/quantized/dynamic_matmul.h"

#include "backends/cpu/ops/quantized/epilogue.h"

namespace hb::cpu::quantized {

DynamicMatMul::DynamicMatMul(PlanBuilder& builder, Value node, int64_t left_stride)
    : DynamicMatMul(builder, node, *QGemmOperandOf(node, 0), *QGemmOperandOf(node, 1), left_stride) {}

DynamicMatMul::DynamicMatMul(PlanBuilder& builder, Value node, const QGemmOperand& left, const QGemmOperand& right,
                             int64_t left_stride)
    : depth_(left.quantized.dim(node.attrs().Int(AttrKey::kTransposeA) ? -2 : -1)),
      columns_(node.dim(-1)),
      left_type_(left.quantized.dtype()),
      right_type_(right.quantized.dtype()),
      left_zero_(builder, left),
      right_zero_(builder, right),
      factor_(static_cast<float>(double{ScaleOf(left.quantized)} * ScaleOf(right.quantized) / ScaleOf(node))) {
  if (right.is_wide()) return;
  const Machine& machine = builder.machine();
  integers_.emplace(machine, ImageOfMatrix(left_type_, QGemm::kRows, depth_, left_stride),
                    QPackedLayout(machine.qgemm, 1, 1, depth_, columns_),
                    !right.dynamic_zero_point && IsSymmetric(right_type_, {&right.zero_point, 1}));
}

size_t DynamicMatMul::packed_bytes() const {
  return integers_ ? integers_->layout().bytes : depth_ * RoundUp(columns_, 16) * sizeof(float);
}

size_t DynamicMatMul::scratch_bytes() const {
  return integers_ ? integers_->scratch_bytes() : RoundUp(depth_, 16) * kStrip * sizeof(float);
}

void DynamicMatMul::Pack(const Run& run, const Block& right, std::byte* packed, std::byte* scratch) const {
  const int32_t zero_point = right_zero_.At(run);
  if (integers_) {
    const QPackedLayout& layout = integers_->layout();
    for (int64_t strip = 0; strip < layout.strips(); ++strip)
      layout.PackStrip(right, right_type_, {&zero_point, 1}, strip, packed);
    return;
  }
  const RowKernels& kernels = run.machine.quantized_rows;
  const QuantType quant_type{right_type_, zero_point};
  auto* dequantized = SectionAt<float>(scratch, 0);
  for (int64_t first = 0; first < columns_; first += kStrip) {
    const int64_t count = std::min(kStrip, columns_ - first);
    void* corner = static_cast<uint16_t*>(right.data) + first * right.column_stride;
    Block block{dequantized, kStrip, 1};
    if (right.column_stride == 1 || columns_ == 1) {
      DequantizeBlock(kernels, {corner, right.row_stride, 1}, quant_type, 1, depth_, count, dequantized, kStrip);
    } else {
      block = {dequantized, 1, RoundUp(depth_, 16)};
      DequantizeBlock(kernels, {corner, right.column_stride, 1}, quant_type, 1, count, depth_, dequantized,
                      block.column_stride);
    }
    run.machine.floats.pack(block, depth_, count, SectionAt<float>(packed, 0) + first * depth_);
  }
}

void DynamicMatMul::Multiply(const Run& run, const Block& left, int64_t rows, const std::byte* packed,
                             const PostOps& post_ops, const PostOpBuffers& buffers, std::byte* scratch) const {
  const int32_t zero_point = left_zero_.At(run);
  if (integers_) {
    const auto* source = static_cast<const std::byte*>(left.data);
    const Patch patch{0, {0, 1}, {0, rows}};
    integers_->Load(source, zero_point, patch, scratch);
    for (int64_t strip = 0; strip < integers_->layout().strips(); ++strip) {
      integers_->Multiply(source, zero_point, patch, scratch, {packed, false, factor_}, strip, strip, post_ops,
                          buffers);
    }
    return;
  }
  static_assert(QGemm::kRows <= kStrip, "the scratch is sized for a strip");
  const RowKernels& kernels = run.machine.quantized_rows;
  auto* dequantized = SectionAt<float>(scratch, 0);
  const int64_t stride = RoundUp(depth_, 16);
  DequantizeBlock(kernels, {left.data, left.row_stride, 1}, {left_type_, zero_point}, 1, rows, depth_, dequantized,
                  stride);
  alignas(64) float sums[QGemm::kRows * kStrip];
  for (int64_t first = 0; first < columns_; first += kStrip) {
    const int64_t count = std::min(kStrip, columns_ - first);
    run.machine.floats.multiply({.rows = rows,
                                 .columns = count,
                                 .depth = depth_,
                                 .a = dequantized,
                                 .a_stride = stride,
                                 .b = SectionAt<float>(packed, 0) + first * depth_,
                                 .c = sums,
                                 .c_stride = kStrip});
    kernels.requantize({0, first, rows, count, {sums, kStrip, 1}, {}, factor_}, post_ops, buffers);
  }
}

}  // namespace hb::cpu::quantized
