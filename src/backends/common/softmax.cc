#include "backends/common/softmax.h"

#include "ir/ops.h"

namespace hb::backend {

Value SoftmaxOnLastAxis(Value softmax) {
  const int axis = static_cast<int>(softmax.attrs().Int(AttrKey::kAxis)), last = softmax.rank() - 1;
  if (axis == last) return {};
  return MoveAxis(Make(softmax.op(), {MoveAxis(softmax.input(0), axis, last)}, {{AttrKey::kAxis, last}}), last, axis);
}

}  // namespace hb::backend
