// Brings a BlockMatMul into the one form in which HTP keeps its weights narrow and computes it rightly.
#include <cmath>

#include "ir/expand.h"
#include "ir/ops.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

// HTP rounds the scales to fp16, which keeps few bits of a number below 2^-14. The weights themselves are larger.
bool HasTinyScales(Value scales) {
  if (scales.dtype() == DType::kFloat16) return false;
  double sum = 0;
  for (const double scale : ReadDoubles(scales)) sum += std::abs(scale);
  return sum < 0x1p-14 * static_cast<double>(scales.count());
}

// HTP takes block weights only in a convolution that is declared as fp16. It accepts a last block that is not whole,
// and gets it wrong, so the operand is padded with zeros.
Value BlocksOnImage(Value node) {
  Value x = node.input(0);
  Values inputs = node->inputs;
  if (!std::all_of(inputs.begin() + 1, inputs.begin() + 4, [](Value input) { return input.is_constant(); })) return {};
  if (Value bias = node.input(4); bias && !bias.is_constant()) {
    inputs.pop_back();
    return CloneWith(node, std::move(inputs)) + bias;
  }
  const int64_t missing = node.input(2).dim(1) * node.attrs().Int(AttrKey::kBlockSize) - x.dim(-1);
  if (x.rank() == 4 && missing == 0 && x.dtype() == DType::kFloat16) return {};
  if (HasTinyScales(node.input(2))) return expand::BlockMatMul(node);
  if (x.rank() != 4) x = Reshape(x, {1, 1, x.count() / x.dim(-1), x.dim(-1)});
  inputs[0] = PadAxis(x, -1, 0, missing);
  for (Value& input : inputs) input = IsFloat(input.dtype()) ? Cast(input, DType::kFloat16) : input;
  return Reshape(Cast(CloneWith(node, std::move(inputs)), node.dtype()), node.shape());
}

}  // namespace

Rewrites FitHtpBlocks() { return {{"blocks_on_image", {Op::kBlockMatMul}, BlocksOnImage}}; }

}  // namespace hb
