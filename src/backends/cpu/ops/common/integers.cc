// Arithmetic and comparisons on 32-bit and 64-bit integers, such as the bias of an integer convolution or a one-hot
// encoding. An ElementwiseProgram cannot take them, because floats do not hold their values.
#include <functional>

#include "backends/cpu/ops/common/selectors.h"
#include "backends/cpu/plan/strided_loop.h"

namespace hb::cpu {
namespace {

using IntegerKernel = void (*)(const Blocks& blocks, int64_t rows, int64_t columns);

template <class T, class Function>
void MapIntegers(const Blocks& blocks, int64_t rows, int64_t columns) {
  using Result = decltype(Function()(T(), T()));
  const Block a = blocks[0], b = blocks[1], out = blocks[2];
  for (int64_t row = 0; row < rows; ++row) {
    const T *x = static_cast<const T*>(a.data) + row * a.row_stride,
            *y = static_cast<const T*>(b.data) + row * b.row_stride;
    Result* result = static_cast<Result*>(out.data) + row * out.row_stride;
    for (int64_t i = 0; i < columns; ++i) result[i] = Function()(x[i * a.column_stride], y[i * b.column_stride]);
  }
}

template <class T>
IntegerKernel IntegerKernelFor(Op op) {
  using Wrapping = std::make_unsigned_t<T>;
  switch (op) {
    // clang-format off
    case Op::kAdd: return MapIntegers<Wrapping, std::plus<>>;
    case Op::kSub: return MapIntegers<Wrapping, std::minus<>>;
    case Op::kMul: return MapIntegers<Wrapping, std::multiplies<>>;
    case Op::kEqual: return MapIntegers<T, std::equal_to<>>;
    case Op::kNotEqual: return MapIntegers<T, std::not_equal_to<>>;
    case Op::kLess: return MapIntegers<T, std::less<>>;
    case Op::kLessEqual: return MapIntegers<T, std::less_equal<>>;
    case Op::kGreater: return MapIntegers<T, std::greater<>>;
    case Op::kGreaterEqual: return MapIntegers<T, std::greater_equal<>>;
    default: return nullptr;
      // clang-format on
  }
}

}  // namespace

Emit SelectIntegers(Value node, Selection&) {
  if (node->inputs.size() != 2 || node.quant() || node.input(0).quant() || node.input(1).quant()) return nullptr;
  const DType dtype = node.input(0).dtype();
  const IntegerKernel kernel = dtype == DType::kInt32   ? IntegerKernelFor<int32_t>(node.op())
                               : dtype == DType::kInt64 ? IntegerKernelFor<int64_t>(node.op())
                                                        : nullptr;
  if (!kernel) return nullptr;
  return [node, kernel](PlanBuilder& builder) {
    const View* views[] = {&builder.Read(node.input(0)), &builder.Read(node.input(1)),
                           &builder.Write(node, Layout::kInner)};
    builder.AddStep("integers",
                    [loop = StridedLoop(views), kernel](const Run& run) { loop.ForEachBlock(run, 2, kernel); });
  };
}

}  // namespace hb::cpu
