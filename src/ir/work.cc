#include "ir/work.h"

namespace hb {

int64_t TermsOf(Value node) {
  switch (node.op()) {
    case Op::kConv:
      return Product(node.input(1).shape(), 0, 3);
    case Op::kTransposeConv:
      return CeilDiv(Product(node.input(1).shape(), 0, 3), Product(node.attrs().List(AttrKey::kStride)));
    case Op::kMatMul:
      return node.input(0).dim(node.attrs().Int(AttrKey::kTransposeA) ? -2 : -1);
    case Op::kBlockMatMul:
      return node.input(0).dim(-1);
    default:
      return 0;
  }
}

Work WorkOf(Value node) {
  if (node->inputs.empty()) return {};
  const auto elements = static_cast<double>(node.count());
  return {elements * static_cast<double>(TermsOf(node)), elements};
}

}  // namespace hb
