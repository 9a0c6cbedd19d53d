#include "runtime/padding.h"

#include "ir/elements.h"

namespace hb {
namespace {

// Copies the first `box` indices along each axis from one dense array to another.
void CopyCorner(const Shape& box, DType dtype, const void* source, const Shape& from, void* target, const Shape& to) {
  if (Product(box) > 0) CopyStrided(box, SizeOf(dtype), source, StridesOf(from), target, StridesOf(to));
}

}  // namespace

void RunPadded(const RunArgs& args, const InputSpecs& capacity, std::span<const Blob> feeds,
               std::span<const Shape> output_shapes, const RunFunction& run) {
  std::vector<std::vector<std::byte>> padded(args.inputs.size());
  std::vector<InputTensor> inputs;
  inputs.reserve(capacity.size());
  for (size_t i = 0; i < capacity.size(); ++i) {
    const auto& [type, value] = capacity[i];
    const void* data = i >= args.inputs.size() ? feeds[i - args.inputs.size()].data() : args.inputs[i].data;
    if (value) {
      data = value->data();
    } else if (i < args.inputs.size() && !std::ranges::equal(args.inputs[i].shape, type.shape)) {
      const Shape shape(args.inputs[i].shape.begin(), args.inputs[i].shape.end());
      padded[i].resize(type.bytes());
      CopyCorner(shape, type.dtype, data, shape, padded[i].data(), type.shape);
      data = padded[i].data();
    }
    inputs.push_back({type.dtype, type.shape, data});
  }
  HeldOutputs longer;
  const auto allocate = [&](size_t index, const TensorType& type) -> void* {
    if (type.shape == output_shapes[index]) return args.output(index, type);
    if (!std::ranges::equal(output_shapes[index], type.shape, std::less_equal())) {
      Fail<InvalidBinary>("Output {} has room for {}, and not for {}.", index, ToString(type.shape),
                          ToString(output_shapes[index]));
    }
    return (longer[index] = {type, std::vector<std::byte>(type.bytes())}).bytes.data();
  };
  run({inputs, allocate, args.pool});
  for (const auto& [index, whole] : longer) {
    const Shape& shape = output_shapes[index];
    CopyCorner(shape, whole.type.dtype, whole.bytes.data(), whole.type.shape,
               args.output(index, {whole.type.dtype, shape}), shape);
  }
}

}  // namespace hb
