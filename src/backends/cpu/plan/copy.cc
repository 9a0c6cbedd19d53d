#include "backends/cpu/plan/copy.h"

#include <cstring>

#include "backends/cpu/plan/strided_loop.h"

namespace hb::cpu {
namespace {

// Starting a row costs as much as moving several elements, so rows shorter than this are copied column by column.
constexpr int64_t kShortRow = 8;

template <class T>
void CopyRows(Block source, Block target, int64_t rows, int64_t columns) {
  if (columns < kShortRow && rows > columns) {
    return CopyRows<T>({source.data, source.column_stride, source.row_stride},
                       {target.data, target.column_stride, target.row_stride}, columns, rows);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const T* from = static_cast<const T*>(source.data) + row * source.row_stride;
    T* to = static_cast<T*>(target.data) + row * target.row_stride;
    if (source.column_stride == 1 && target.column_stride == 1) {
      std::memcpy(to, from, columns * sizeof(T));
    } else {
      for (int64_t i = 0; i < columns; ++i)
        std::memcpy(to + i * target.column_stride, from + i * source.column_stride, sizeof(T));
    }
  }
}

}  // namespace

void CopyBlock(const FloatKernels& kernels, int64_t element_size, const Block& source, const Block& target,
               int64_t rows, int64_t columns) {
  if (element_size == 1) return CopyRows<uint8_t>(source, target, rows, columns);
  if (element_size == 2) return CopyRows<uint16_t>(source, target, rows, columns);
  if (element_size == 8) return CopyRows<uint64_t>(source, target, rows, columns);
  const auto* from = static_cast<const float*>(source.data);
  auto* to = static_cast<float*>(target.data);
  if (source.column_stride == 0 && target.column_stride == 1 && columns >= kShortRow) {
    kernels.map({Op::kCast}, &source, target, rows, columns);
  } else if (source.column_stride != 1 && source.row_stride == 1 && target.column_stride == 1) {
    kernels.transpose(from, source.column_stride, to, target.row_stride, rows, columns);
  } else if (target.column_stride != 1 && target.row_stride == 1 && source.column_stride == 1) {
    kernels.transpose(from, source.row_stride, to, target.column_stride, columns, rows);
  } else {
    CopyRows<uint32_t>(source, target, rows, columns);
  }
}

void AddCopy(PlanBuilder& builder, const View& source, const View& target) {
  if (Product(target.shape) == 0 || (source.shape == target.shape && source.SameElements(target))) return;
  const View* operands[] = {&source, &target};
  builder.AddStep("copy", [loop = StridedLoop(operands), size = source.element_size](const Run& run) {
    loop.ForEachBlock(run, 1, [&](const Blocks& blocks, int64_t rows, int64_t columns) {
      CopyBlock(run.machine.floats, size, blocks[0], blocks[1], rows, columns);
    });
  });
}

void AddPaddedCopy(PlanBuilder& builder, const View& source, View target, const Ints& corner, Ref fill) {
  const View filler{{}, fill, source.element_size};
  for (int axis = 0; axis < std::ssize(corner); ++axis) {
    const int64_t end = corner[axis] + source.shape[axis];
    AddCopy(builder, filler, Sliced(target, axis, 0, corner[axis]));
    AddCopy(builder, filler, Sliced(target, axis, end, target.shape[axis] - end));
    target = Sliced(target, axis, corner[axis], source.shape[axis]);
  }
  AddCopy(builder, source, target);
}

}  // namespace hb::cpu
