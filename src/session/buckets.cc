#include "session/buckets.h"

#include <cmath>
#include <random>

#include "ir/elements.h"
#include "session/build.h"
#include "session/setup.h"

namespace hb {
namespace {

struct HeldTensor {
  TensorType type;
  std::vector<std::byte> bytes;
};

Io IoInto(std::span<const InputTensor> inputs, std::map<size_t, HeldTensor>& outputs, const abi::ThreadPool* pool) {
  const auto allocate = [&outputs](size_t index, const TensorType& type) {
    return (outputs[index] = {type, std::vector<std::byte>(type.bytes())}).bytes.data();
  };
  return {inputs, allocate, pool};
}

// The leading corner `box` of one dense array, into another.
void CopyCorner(const Shape& box, DType dtype, const void* source, const Shape& from, void* target, const Shape& to) {
  if (Product(box) > 0) CopyStrided(box, SizeOf(dtype), source, StridesOf(from), target, StridesOf(to));
}

void RunOnCpu(const Source& source, Arguments arguments, const Io& io, Setup& setup) {
  for (size_t i = 0; i < arguments.size(); ++i)
    arguments[i].type.shape.assign(io.inputs[i].shape.begin(), io.inputs[i].shape.end());
  std::vector<Draft> drafts;
  drafts.push_back(MakeDraft(source, std::move(arguments), CpuTarget(), setup, {}));
  Built built = Build(setup, CpuTarget(), drafts, {});
  Executable(setup, source.name, source.input_names, std::move(built.programs[0]), built.context, nullptr).Run(io);
}

double RelativeError(const HeldTensor& actual, const HeldTensor& expected) {
  double error = 0, size = 0;
  for (int64_t i = 0; i < expected.type.count(); ++i) {
    const auto a = LoadElement<double>(actual.type.dtype, actual.bytes.data(), i);
    const auto e = LoadElement<double>(expected.type.dtype, expected.bytes.data(), i);
    if (a != e && !(std::isnan(a) && std::isnan(e))) error += (a - e) * (a - e);
    if (std::isfinite(e)) size += e * e;
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

[[noreturn]] void RefuseBuckets(const Setup& setup, std::string_view why) {
  Fail<InvalidArgument>(
      "shape_buckets={} cannot be used with this model: {}. Padding is harmless only where a mask or the operators "
      "keep it apart. Remove the option, and each shape is compiled as it comes.",
      setup.options.shape_buckets, why);
}

}  // namespace

Buckets BucketsOf(const Source& source, const BucketSizes& sizes) {
  Buckets buckets;
  for (const auto& [name, list] : sizes) {
    Bucket bucket{name, list};
    for (int32_t input = 0; const int id : source.model->main.inputs) {
      const auto& dims = source.model->values[id].dims;
      for (int32_t axis = 0; dims && axis < dims->size(); ++axis) {
        if ((*dims)[axis].size < 0 && (*dims)[axis].name == name) bucket.inputs.push_back({input, axis});
      }
      ++input;
    }
    if (!bucket.inputs.empty()) buckets.push_back(std::move(bucket));
  }
  return buckets;
}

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

void RunPadded(const Io& io, const std::vector<Shape>& shapes, const CutShape& cut,
               const std::function<void(const Io&)>& run) {
  std::vector<std::vector<std::byte>> padded(shapes.size());
  std::vector<InputTensor> inputs(io.inputs.begin(), io.inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape shape(inputs[i].shape.begin(), inputs[i].shape.end());
    if (shape == shapes[i]) continue;
    padded[i].resize(Product(shapes[i]) * SizeOf(inputs[i].dtype));
    CopyCorner(shape, inputs[i].dtype, inputs[i].data, shape, padded[i].data(), shapes[i]);
    inputs[i] = {inputs[i].dtype, shapes[i], padded[i].data()};
  }
  std::map<size_t, HeldTensor> outputs;
  run(IoInto(inputs, outputs, io.pool));
  for (const auto& [index, whole] : outputs) {
    const Shape shape = cut(index, whole.type.shape);
    if (!std::ranges::equal(shape, whole.type.shape, std::less_equal())) {
      Fail<InvalidArgument>("padding turns output {} from {} into {}", index, ToString(shape),
                            ToString(whole.type.shape));
    }
    CopyCorner(shape, whole.type.dtype, whole.bytes.data(), whole.type.shape,
               io.output(index, {whole.type.dtype, shape}), shape);
  }
}

void CheckPadding(const Source& source, const Arguments& arguments, const Io& io, const std::vector<Shape>& shapes,
                  Setup& setup) {
  std::map<size_t, HeldTensor> plain, padded;
  RunOnCpu(source, arguments, IoInto(io.inputs, plain, io.pool), setup);
  try {
    RunPadded(
        IoInto(io.inputs, padded, io.pool), shapes,
        [&](size_t output, const Shape&) { return plain[output].type.shape; },
        [&](const Io& wide) { RunOnCpu(source, arguments, wide, setup); });
  } catch (const InvalidArgument& error) {
    RefuseBuckets(setup, error.what());
  }
  // Longer sums round differently, and a quantised or fp16 layer passes each such difference on as a whole step.
  const auto& nodes = source.model->main.nodes;
  const bool is_coarse =
      std::any_of(nodes.begin(), nodes.end(), [](auto& node) { return node.op.ends_with("QuantizeLinear"); });
  for (const auto& [index, expected] : plain) {
    const double error = RelativeError(padded[index], expected);
    if (error <= (is_coarse ? 2e-2 : expected.type.dtype == DType::kFloat16 ? 2e-3 : 1e-4)) continue;
    RefuseBuckets(setup,
                  fmt::format("at {}, padding with zeros changes the output '{}' by {:.2g}%",
                              DescribeShapes(source.input_names, arguments), source.output_names[index], error * 100));
  }
}

void PrepareForSaving(Buckets& buckets, const Source& source, const Arguments& full, Setup& setup) {
  const std::unique_ptr<Graph> at_full = ImportAt(source, full);
  std::vector<Shape> shapes;
  for (const Argument& argument : full) shapes.push_back(argument.type.shape);
  for (Bucket& bucket : buckets) {
    const int64_t size = shapes[bucket.inputs[0].tensor][bucket.inputs[0].axis], less = (size + 1) / 2;
    Arguments shorter = full;
    for (const auto [tensor, axis] : bucket.inputs) shorter[tensor].type.shape[axis] = less;
    const std::unique_ptr<Graph> at_shorter = ImportAt(source, shorter);
    for (int32_t output = 0; output < at_full->outputs.size(); ++output) {
      const Shape &a = at_full->outputs[output].shape(), &b = at_shorter->outputs[output].shape();
      for (int32_t axis = 0; axis < a.size(); ++axis) {
        if (a.size() == b.size() && a[axis] == b[axis]) continue;
        if (a.size() != b.size() || a[axis] != size || b[axis] != less) {
          RefuseBuckets(setup, fmt::format("a context model cannot tell how to cut the output '{}', whose shape "
                                           "depends on {} without being equal to it",
                                           source.output_names[output], bucket.dim));
        }
        bucket.outputs.push_back({output, axis});
      }
    }
    // Ones are valid as indices and as masks.
    std::mt19937 random(1);
    std::vector<std::vector<std::byte>> data;
    std::vector<InputTensor> inputs;
    for (const auto& [type, value] : shorter) {
      std::byte* bytes = data.emplace_back(type.bytes()).data();
      for (int64_t i = 0; i < type.count(); ++i) {
        StoreElement(type.dtype, bytes, i, IsFloat(type.dtype) ? 0.5 + random() % 1024 / 2048.0 : 1.0);
      }
      inputs.push_back({type.dtype, type.shape, bytes});
    }
    CheckPadding(source, shorter, {inputs}, shapes, setup);
  }
}

}  // namespace hb
