#include "runtime/padding.h"

#include "ir/elements.h"

namespace hb {
namespace {

// Copies the first `box` indices along each axis from one dense array to another.
void CopyCorner(const Shape& box, DType dtype, const void* source, const Shape& from, void* target, const Shape& to) {
  if (Product(box) > 0) CopyStrided(box, SizeOf(dtype), source, StridesOf(from), target, StridesOf(to));
}

}  // namespace

std::optional<std::vector<Shape>> PaddedShapes(const Buckets& buckets, std::span<const InputTensor> inputs,
                                               const std::function<void(const Bucket&, int64_t)>& beyond) {
  if (buckets.empty()) return std::nullopt;
  std::vector<Shape> shapes;
  for (const InputTensor& input : inputs) shapes.emplace_back(input.shape.begin(), input.shape.end());
  bool changed = false;
  for (const Bucket& bucket : buckets) {
    const int64_t size = shapes.at(bucket.inputs[0].tensor).at(bucket.inputs[0].axis);
    const auto next = std::lower_bound(bucket.sizes.begin(), bucket.sizes.end(), size);
    if (next == bucket.sizes.end()) beyond(bucket, size);
    if (next == bucket.sizes.end() || *next == size) continue;
    for (const auto [tensor, axis] : bucket.inputs) {
      if (const int64_t other = std::exchange(shapes.at(tensor).at(axis), *next); other != size) {
        Fail<InvalidArgument>("The inputs disagree on {}: it is {} in one and {} in another.", bucket.dim, size, other);
      }
    }
    changed = true;
  }
  return changed ? std::optional(shapes) : std::nullopt;
}

void RunPadded(const RunArgs& args, const std::vector<Shape>& shapes, const CropShape& crop, const RunFunction& run) {
  std::vector<std::vector<std::byte>> padded(shapes.size());
  std::vector<InputTensor> inputs(args.inputs.begin(), args.inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape shape(inputs[i].shape.begin(), inputs[i].shape.end());
    if (shape == shapes[i]) continue;
    padded[i].resize(Product(shapes[i]) * SizeOf(inputs[i].dtype));
    CopyCorner(shape, inputs[i].dtype, inputs[i].data, shape, padded[i].data(), shapes[i]);
    inputs[i] = {inputs[i].dtype, shapes[i], padded[i].data()};
  }
  HeldOutputs outputs;
  run(RunArgsInto(inputs, outputs, args.pool));
  for (const auto& [index, whole] : outputs) {
    const Shape shape = crop(index, whole.type.shape);
    if (!std::ranges::equal(shape, whole.type.shape, std::less_equal())) {
      Fail<InvalidArgument>("padding turns output {} from {} into {}", index, ToString(shape),
                            ToString(whole.type.shape));
    }
    CopyCorner(shape, whole.type.dtype, whole.bytes.data(), whole.type.shape,
               args.output(index, {whole.type.dtype, shape}), shape);
  }
}

}  // namespace hb
