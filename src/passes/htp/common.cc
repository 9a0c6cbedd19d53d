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

Value ScaleChannels(Value x, const std::vector<double>& gains, Value bias, const Element& result) {
  // HTP gets a filter of one tap wrong at 16 bits and on older chips, so the tap gets a border of zeros.
  constexpr int64_t kOne = 64, kTaps = 9;
  const int64_t channels = x.dim(3);
  auto quant =
      std::make_shared<Quant>(Quant{.zero_points = std::vector<int32_t>(channels), .axis = channels > 1 ? 3 : -1});
  std::vector<double> taps(kTaps * channels);
  for (int64_t i = kTaps / 2 * channels; const double gain : gains) {
    taps[i++] = gain == 0 ? 0 : std::copysign(kOne, gain);
    quant->scales.push_back(static_cast<float>((gain == 0 ? 1 : std::abs(gain)) / kOne));
  }
  Value filter = Tensor(x.graph(), {{DType::kInt8, quant}, {3, 3, 1, channels}}, taps);
  const Attrs attrs = PointwiseAttrs().With({AttrKey::kPadAmount, Ints(4, 1)}).With({AttrKey::kGroup, channels});
  return Make(Op::kConv, bias ? Values{x, filter, bias} : Values{x, filter}, attrs, result);
}

}  // namespace hb
