// Workarounds for the quantized operators whose results HTP gets wrong.
#include "ir/ops.h"
#include "passes/htp/integer_form.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// HTP's quantized reduction along an axis of size one can ignore its result's quantization, so such axes are skipped.
Value SkipUnitAxes(Value node) {
  Value x = node.input(0);
  Ints axes = node.attrs().List(kAxes);
  EraseIf(axes, [&](int64_t axis) { return x.shape()[axis] == 1; });
  if (!x.quant() || !node.quant() || axes == node.attrs().List(kAxes)) return {};
  const Element& element = node.type().element();
  if (!axes.empty()) x = Make(node.op(), {x}, {{kAxes, axes}, {kKeepDims, true}}, element);
  return Reshape(x.type().element() == element ? x : Requantize(x, element), node.shape());
}

// HTP gets a quantized maximum over the last axis and others wrong, so the last axis is reduced first, by itself. A
// minimum is treated alike.
Value ReduceLastAxisApart(Value node) {
  Value x = node.input(0);
  Ints axes = node.attrs().List(kAxes);
  if (!x.quant() || axes.size() < 2 || axes.back() != x.rank() - 1) return {};
  axes.pop_back();
  const Attrs attrs{{kAxes, axes}, {kKeepDims, true}};
  return Reshape(Make(node.op(), {Reduce(node.op(), x, {-1})}, attrs, node.type().element()), node.shape());
}

// HTP's 8-bit Softmax resolves only about a thousandth, whatever its result's scale. Its 16-bit Softmax follows that
// scale, so it is used for a finer result.
Value FineSoftmax(Value node) {
  if (!node.quant() || !node.input(0).quant() || SizeOf(node.dtype()) > 1 || node.quant()->scale() >= 0x1p-10)
    return {};
  const auto widened = [](Value x) {
    const int32_t zero = x.quant()->zero_point() + (IsSigned(x.dtype()) ? 128 : 0);
    return Element{DType::kUInt16, PerTensor(x.quant()->scale() / 256, zero * 256)};
  };
  Value x = node.input(0);
  if (SizeOf(x.dtype()) == 1) x = Requantize(x, widened(x));
  return Requantize(Make(kSoftmax, {x}, node.attrs(), widened(node)), node.type().element());
}

// HTP's 16-bit Softmax halves its result if its operand's scale is finer than about 2^-19, so such an operand is
// requantized to a coarser one.
Value CoarsenScores(Value node) {
  constexpr float kFinestStep = 0x1p-18F;
  Value x = node.input(0);
  if (!x.quant() || SizeOf(x.dtype()) != 2 || x.quant()->scale() >= kFinestStep) return {};
  return CloneWith(node, {Requantize(x, {x.dtype(), PerTensor(kFinestStep, x.quant()->zero_point())})});
}

// HTP's 8-bit Softmax writes zero as its result's lowest level, whatever the zero point is. So it is given that zero
// point, and its result is requantized.
Value SoftmaxFromZero(Value node) {
  const auto lowest = static_cast<int32_t>(Lowest(node.dtype()));
  if (!node.quant() || SizeOf(node.dtype()) > 1 || node.quant()->zero_point() == lowest) return {};
  const Element from_zero{node.dtype(), PerTensor(node.quant()->scale(), lowest)};
  return Requantize(Make(kSoftmax, node->inputs, node.attrs(), from_zero), node.type().element());
}

// HTP's quantized LogSoftmax and its 16-bit Log are wrong unless their result's range holds every logarithm. Its
// 16-bit Softplus is wrong after a convolution, and its quantized Elu with a negative alpha. These run in float.
Value FunctionInFloat(Value node) {
  if (!node.quant()) return {};
  const bool is_16_bit = SizeOf(node.input(0).dtype()) == 2;
  const bool is_wrong =
      node.is(kLogSoftmax) || ((node.is(kLog) || node.is(kSoftplus)) && is_16_bit) || node.attrs().Real(kAlpha) < 0;
  return is_wrong ? InFloat(node) : Value();
}

// HTP's TopK copies levels, whatever its result's quantization is. So the result is requantized apart.
Value TopKLikeOperand(Value node) {
  Value x = node.input(0);
  if (!x.quant() || !node.quant() || KeepsQuant(node, kTopK)) return {};
  return Requantize(Make(kTopK, {x}, node.attrs(), x.type().element()), node.type().element());
}

// HTP sums levels in 32 bits. This is how many elements of `x` it can sum without overflow.
int64_t MostTerms(Value x) { return int64_t{1} << (31 - 8 * SizeOf(x.dtype())); }

// A quantized sum or mean of more than MostTerms elements overflows on HTP, so it is taken in two steps.
Value ReduceInSteps(Value node) {
  Value x = node.input(0);
  if (!x.quant() || SizeOf(x.dtype()) > 2 || x.count() / node.count() <= MostTerms(x)) return {};
  Ints axes = node.attrs().List(kAxes);
  if (axes.size() == 1) {
    const Shape around = AroundAxis(x.shape(), static_cast<int>(axes[0]));
    int64_t rows = CeilDiv(around[1], MostTerms(x));
    while (around[1] % rows != 0) ++rows;
    if (rows > MostTerms(x)) return InFloat(node);
    x = Reshape(x, {around[0], rows, around[1] / rows, around[2]});
    axes = {1, 2};
  }
  const float growth = node.is(kReduceSum) ? static_cast<float>(x.shape()[axes[0]]) : 1;
  const Element partial{x.dtype(), PerTensor(x.quant()->scale() * growth, x.quant()->zero_point())};
  x = Make(node.op(), {x}, {{kAxes, Part(axes, 0, 1)}, {kKeepDims, true}}, partial);
  return Reshape(Make(node.op(), {x}, {{kAxes, Part(axes, 1)}, {kKeepDims, true}}, node.type().element()),
                 node.shape());
}

// A quantized AvgPool whose window has more than MostTerms pixels overflows on HTP, so it runs in float.
Value LargePoolInFloat(Value node) {
  Value x = node.input(0);
  return x.quant() && Product(node.attrs().List(kFilterSize)) > MostTerms(x) ? InFloat(node) : Value();
}

// HTP's scatter copies levels, whatever their scales are. So its operands are requantized like its result.
Value ScatterLikeResult(Value node) {
  if (!node.quant() || node.attrs().Int(kReduction) != kReplace) return {};
  Values inputs = node->inputs;
  for (const int i : {0, 2}) {
    if (inputs[i].quant() && inputs[i].type().element() != node.type().element()) {
      inputs[i] = Requantize(inputs[i], node.type());
    }
  }
  return inputs == node->inputs ? Value() : CloneWith(node, std::move(inputs));
}

// HTP's 8-bit GridSample is two levels off, and picks other pixels when it reflects to the nearest. It runs in 16 bits.
Value SampleInSixteenBits(Value node) {
  const auto is_narrow = [](Value x) { return x.quant() && SizeOf(x.dtype()) == 1; };
  if (!node.quant() || !node.input(0).quant() || !node.input(1).quant()) return {};
  if (!is_narrow(node) && std::ranges::none_of(node->inputs, is_narrow)) return {};
  Value x = Widened(node.input(0));
  return Requantize(Make(kGridSample, {x, Widened(node.input(1))}, node.attrs(), x.type().element()), node.type());
}

}  // namespace

Rewrites AvoidHtpQuantizedFaults() {
  return {{"skip_unit_axes", {kReduceMax, kReduceMin, kReduceSum, kReduceMean}, SkipUnitAxes},
          {"reduce_last_axis_apart", {kReduceMax, kReduceMin}, ReduceLastAxisApart},
          {"fine_softmax", {kSoftmax}, FineSoftmax},
          {"coarsen_scores", {kSoftmax}, CoarsenScores},
          {"softmax_from_zero", {kSoftmax}, SoftmaxFromZero},
          {"function_in_float", {kLog, kLogSoftmax, kSoftplus, kElu}, FunctionInFloat},
          {"scatter_like_result", {kScatterNd, kScatterElements}, ScatterLikeResult},
          {"top_k_like_operand", {kTopK}, TopKLikeOperand},
          {"reduce_in_steps", {kReduceSum, kReduceMean}, ReduceInSteps},
          {"sample_in_sixteen_bits", {kGridSample}, SampleInSixteenBits},
          {"large_pool_in_float", {kAvgPool}, LargePoolInFloat}};
}

}  // namespace hb
