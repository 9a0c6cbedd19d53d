#include "passes/htp/common.h"

#include "ir/ops.h"

namespace hb {

bool IsPointwise(Value node) {
  return node.is(Op::kConv) && node.input(1).dim(0) == 1 && node.input(1).dim(1) == 1 &&
         node.attrs().Int(AttrKey::kGroup) == 1 && node.attrs().List(AttrKey::kStride) == Ints{1, 1} &&
         node.attrs().List(AttrKey::kPadAmount) == Ints(4, 0);
}

Value PickChannels(Value x, const Ints& sources) {
  // A quantized weight of one is level 64 at a scale of 1/64. With level 1, 16-bit values would lose their low byte.
  const int64_t count = std::ssize(sources), one = x.quant() ? 64 : 1;
  Ints ones(x.dim(3) * count);
  for (int64_t i = 0; i < count; ++i) {
    if (sources[i] >= 0) ones[sources[i] * count + i] = one;
  }
  const TensorType type(x.quant() ? Element{DType::kInt8, PerTensor(1.0F / one, 0)} : Element{x.dtype()},
                        {1, 1, x.dim(3), count});
  Value filter = Reinterpret(IntTensor(x.graph(), type.shape, ones, type.dtype), type);
  return Make(Op::kConv, {x, filter}, PointwiseAttrs(), x.type().element());
}

}  // namespace hb
