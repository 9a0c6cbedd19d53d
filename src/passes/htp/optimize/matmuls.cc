// Float layers that take fewer multiplications in another order. The heads of segmentation models are the usual case:
// they project, enlarge, concatenate and project again.
#include "ir/fp16_range.h"
#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"

namespace hb {
namespace {

using enum Op;

// The [inputs, outputs] matrix of a float layer that treats each row alone, or null.
Value MatrixOf(Value layer) {
  const bool is_product = layer.is(kMatMul) && layer.input(1).rank() == 2 && !layer.attrs().Int(AttrKey::kTransposeA);
  if (!(is_product || IsPointwise(layer)) || layer.dtype() != DType::kFloat32 || TouchesQuant(layer) ||
      !layer.input(1).is_constant() || !layer->inputs.back().is_constant()) {
    return {};
  }
  if (layer.attrs().Int(AttrKey::kTransposeB)) return Transpose(layer.input(1), {1, 0});
  return Reshape(layer.input(1), {layer.input(0).dim(-1), layer.dim(-1)});
}

Value Project(Value image, Value matrix, Value bias) {
  Value filter = Reshape(matrix, PadRank(matrix.shape(), 4));
  return Make(kConv, bias ? Values{image, filter, bias} : Values{image, filter}, PointwiseAttrs());
}

Value MergeLayers(Value second) {
  // The two matrices are multiplied while compiling, so this limits the multiplications that may take.
  constexpr int64_t kMaxWork = int64_t{1} << 28;
  Value first = second.input(0);
  if (first.is(kReshape) && first->uses == 1 && first.input(0).rank() > 0) first = first.input(0);
  if (!IsPointwise(second) || first->uses > 1 || !(first.is(kMatMul) || first.is(kConv))) return {};
  Value a = MatrixOf(first), b = MatrixOf(second);
  if (!a || !b || a.dim(1) != b.dim(0)) return {};
  if (a.dim(0) * b.dim(1) >= a.count() + b.count() || a.dim(0) * b.count() > kMaxWork) return {};
  Value bias = second.input(2);
  if (first.input(2)) {
    Value carried = Reshape(MatMul(Unsqueeze(first.input(2), 0), b), {b.dim(1)});
    bias = bias ? bias + carried : carried;
  }
  Value product = MatMul(a, b);
  product = second.graph().Const(product.type(), Constant::Of(product->constant->Read()));
  const std::vector<double> before = PeaksAlong(b, 1), after = PeaksAlong(product, 1);
  if (!std::ranges::equal(before, after, StaysInFp16Range) || (bias && OverflowsFp16(bias))) return {};
  return Project(Reshape(first.input(0), With(second.shape(), 3, a.dim(0))), product, bias);
}

bool Enlarges(Value node) {
  return node.is(kResizeBilinear) && node->uses == 1 && node.count() >= 2 * node.input(0).count();
}

// A 1x1 convolution commutes with a bilinear resize, and costs less on the smaller image. The resize's weights sum to
// one, so the bias commutes too.
Value ProjectBeforeResize(Value layer) {
  Value x = layer.input(0);
  const bool joins = x.is(kConcat) && x->uses == 1 && x.attrs().Int(AttrKey::kAxis) == 3;
  const Values parts = joins ? x->inputs : Values{x};
  const auto gains = [&](Value part) { return Enlarges(part) && layer.dim(3) <= part.dim(3); };
  if (!IsPointwise(layer) || std::none_of(parts.begin(), parts.end(), gains)) return {};
  Value matrix = MatrixOf(layer), sum;
  if (!matrix || std::any_of(parts.begin(), parts.end(), [&](Value part) { return part.dim(3) < layer.dim(3) / 2; })) {
    return {};
  }
  for (int64_t row = 0; Value part : parts) {
    Value own = Slice(matrix, 0, row, row + part.dim(3)), bias = sum ? Value() : layer.input(2);
    Value term = Project(gains(part) ? part.input(0) : part, own, bias);
    if (gains(part)) term = CloneWith(part, {term}, part.attrs().With({AttrKey::kShape, layer.shape()}));
    sum = sum ? sum + term : term;
    row += part.dim(3);
  }
  return sum;
}

}  // namespace

Rewrites ShrinkMatMuls() {
  return {{"project_before_resize", {kConv}, ProjectBeforeResize}, {"merge_projections", {kConv}, MergeLayers}};
}

}  // namespace hb
