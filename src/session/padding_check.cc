#include "session/padding_check.h"

#include <cmath>
#include <random>

#include "compile/build.h"
#include "ir/elements.h"
#include "session/setup.h"

namespace hb {
namespace {

struct HeldTensor {
  TensorType type;
  std::vector<std::byte> bytes;
};

RunArgs RunArgsInto(std::span<const InputTensor> inputs, std::map<size_t, HeldTensor>& outputs,
                    const abi::ThreadPool* pool) {
  const auto allocate = [&outputs](size_t index, const TensorType& type) {
    return (outputs[index] = {type, std::vector<std::byte>(type.bytes())}).bytes.data();
  };
  return {inputs, allocate, pool};
}

// The leading corner `box` of one dense array, into another.
void CopyCorner(const Shape& box, DType dtype, const void* source, const Shape& from, void* target, const Shape& to) {
  if (Product(box) > 0) CopyStrided(box, SizeOf(dtype), source, StridesOf(from), target, StridesOf(to));
}

// The graph on our CPU backend, at `shapes`.
RunFunction CompileForCpu(const Subgraph& subgraph, InputSpecs specs, const std::vector<Shape>& shapes, Setup& setup) {
  for (size_t i = 0; i < specs.size(); ++i) specs[i].type.shape = shapes[i];
  std::vector<LoweredGraph> lowered_graphs;
  lowered_graphs.push_back(LowerSubgraph(subgraph, std::move(specs), CpuTarget(), setup, {}));
  CompiledModel model = Build(setup, CpuTarget(), lowered_graphs, {});
  auto executable = std::make_shared<Executable>(setup, subgraph.name, subgraph.input_names,
                                                 std::move(model.programs[0]), model.context, nullptr);
  return [executable = std::move(executable)](const RunArgs& args) { executable->Run(args); };
}

std::vector<Shape> ShapesOf(const InputSpecs& specs) {
  std::vector<Shape> shapes;
  for (const InputSpec& spec : specs) shapes.push_back(spec.type.shape);
  return shapes;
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

// Compares runs with and without padding, at one pair of shapes.
class PaddingCheck {
 public:
  PaddingCheck(const Subgraph& subgraph, const InputSpecs& specs, const std::vector<Shape>& padded, Setup& setup,
               const abi::ThreadPool* pool)
      : subgraph_(subgraph),
        specs_(specs),
        padded_(padded),
        setup_(setup),
        pool_(pool),
        plain_(CompileForCpu(subgraph, specs, ShapesOf(specs), setup)) {
    try {
      wide_ = CompileForCpu(subgraph, specs, padded, setup);
    } catch (const InvalidArgument& error) {
      RefuseBuckets(setup, error.what());
    }
  }

  void OnGivenInputs(std::span<const InputTensor> inputs) const {
    std::map<size_t, HeldTensor> expected;
    plain_(RunArgsInto(inputs, expected, pool_));
    if (const auto why = FindChange(inputs, expected)) RefuseBuckets(setup_, *why);
  }

  // A caller's first inputs are often zeros, which hide what padding with zeros does. So do positive values under a
  // maximum, and negative ones under a minimum. `given` supplies the integers for a first trial, and may be empty.
  void OnOwnInputs(std::span<const InputTensor> given) const {
    for (const std::span<const InputTensor> integers : {given, {}}) {
      if (const auto why = Try(integers, 1, SIZE_MAX)) RefuseBuckets(setup_, *why);
      if (given.empty()) break;
    }
    const auto why = Try({}, -1, SIZE_MAX);
    // A mask that is held in floats means nothing when it is negative, so each input that may be one is tried as ones.
    for (size_t mask = 0; why && mask < specs_.size(); ++mask) {
      if (MayBeMask(mask) && !Try({}, -1, mask)) return;
    }
    if (why) RefuseBuckets(setup_, *why);
  }

 private:
  bool IsPadded(size_t input) const { return specs_[input].type.shape != padded_[input]; }

  // A mask is padded along with the data, and is no larger.
  bool MayBeMask(size_t input) const {
    const TensorType& type = specs_[input].type;
    for (size_t data = 0; data < specs_.size() && IsFloat(type.dtype) && IsPadded(input); ++data) {
      if (data != input && IsPadded(data) && specs_[data].type.count() >= type.count()) return true;
    }
    return false;
  }

  // Floats are from a half to one, times `sign`. Integers are those of `integers`, or else ones, which are valid as
  // indices and as masks. The input `mask` is all ones. Inputs that the model rejects prove nothing.
  std::optional<std::string> Try(std::span<const InputTensor> integers, double sign, size_t mask) const {
    std::mt19937 random(1);
    std::vector<std::vector<std::byte>> data;
    std::vector<InputTensor> inputs;
    for (size_t index = 0; index < specs_.size(); ++index) {
      const auto& [type, value] = specs_[index];
      InputTensor& input = inputs.emplace_back(InputTensor{type.dtype, type.shape, value ? value->data() : nullptr});
      if (!integers.empty() && !IsFloat(type.dtype)) input.data = integers[index].data;
      if (input.data) continue;
      std::byte* bytes = data.emplace_back(type.bytes()).data();
      const bool is_noise = IsFloat(type.dtype) && index != mask;
      for (int64_t i = 0; i < type.count(); ++i) {
        StoreElement(type.dtype, bytes, i, is_noise ? sign * (0.5 + random() % 1024 / 2048.0) : 1.0);
      }
      input.data = bytes;
    }
    std::map<size_t, HeldTensor> expected;
    try {
      plain_(RunArgsInto(inputs, expected, pool_));
    } catch (const Error&) {
      if (pool_ && pool_->terminate && *pool_->terminate) throw;
      return std::nullopt;
    }
    return FindChange(inputs, expected);
  }

  // How padding changes the outputs from `expected`, if it does.
  std::optional<std::string> FindChange(std::span<const InputTensor> inputs,
                                        const std::map<size_t, HeldTensor>& expected) const {
    std::map<size_t, HeldTensor> actual;
    try {
      RunPadded(
          RunArgsInto(inputs, actual, pool_), padded_,
          [&](size_t output, const Shape&) { return expected.at(output).type.shape; }, wide_);
    } catch (const InvalidArgument& error) {
      return error.what();
    }
    // Longer sums round differently, and a quantised or fp16 layer passes each such difference on as a whole step.
    const bool is_coarse = std::ranges::any_of(subgraph_.model->main.nodes,
                                               [](auto& node) { return node.op.ends_with("QuantizeLinear"); });
    for (const auto& [index, tensor] : expected) {
      const double error = RelativeError(actual[index], tensor);
      if (error <= (is_coarse ? 2e-2 : tensor.type.dtype == DType::kFloat16 ? 2e-3 : 1e-4)) continue;
      return fmt::format("at {}, padding with zeros changes the output '{}' by {:.2g}%",
                         DescribeShapes(subgraph_.input_names, specs_), subgraph_.output_names[index], error * 100);
    }
    return std::nullopt;
  }

  const Subgraph& subgraph_;
  const InputSpecs& specs_;
  const std::vector<Shape>& padded_;
  Setup& setup_;
  const abi::ThreadPool* pool_;
  RunFunction plain_, wide_;
};

// A stride or a window can make padding harmless at one length and not at the next, so the check is repeated with each
// padded axis one shorter, where the model takes that.
void CheckOneShorter(const Subgraph& subgraph, InputSpecs specs, const std::vector<Shape>& padded, Setup& setup,
                     const abi::ThreadPool* pool) {
  for (size_t i = 0; i < specs.size(); ++i) {
    if (specs[i].value) return;
    for (size_t axis = 0; int64_t & size : specs[i].type.shape) {
      if (size != padded[i][axis++]) size += size > 1 ? -1 : 1;
    }
  }
  if (CanImportAt(subgraph, specs, onnx::Dialect::kOwnCpu))
    PaddingCheck(subgraph, specs, padded, setup, pool).OnOwnInputs({});
}

}  // namespace

Buckets BucketsOf(const Subgraph& subgraph, const BucketSizes& sizes) {
  Buckets buckets;
  for (const auto& [name, list] : sizes) {
    Bucket bucket{name, list};
    for (int32_t input = 0; const int id : subgraph.model->main.inputs) {
      const auto& dims = subgraph.model->values[id].dims;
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

void RunPadded(const RunArgs& args, const std::vector<Shape>& shapes, const CropShape& crop,
               const std::function<void(const RunArgs&)>& run) {
  std::vector<std::vector<std::byte>> padded(shapes.size());
  std::vector<InputTensor> inputs(args.inputs.begin(), args.inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape shape(inputs[i].shape.begin(), inputs[i].shape.end());
    if (shape == shapes[i]) continue;
    padded[i].resize(Product(shapes[i]) * SizeOf(inputs[i].dtype));
    CopyCorner(shape, inputs[i].dtype, inputs[i].data, shape, padded[i].data(), shapes[i]);
    inputs[i] = {inputs[i].dtype, shapes[i], padded[i].data()};
  }
  std::map<size_t, HeldTensor> outputs;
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

void CheckPadding(const Subgraph& subgraph, const InputSpecs& specs, const RunArgs& args,
                  const std::vector<Shape>& shapes, Setup& setup) {
  const PaddingCheck check(subgraph, specs, shapes, setup, args.pool);
  if (!args.inputs.empty()) check.OnGivenInputs(args.inputs);
  check.OnOwnInputs(args.inputs);
  CheckOneShorter(subgraph, specs, shapes, setup, args.pool);
}

void PrepareForSaving(Buckets& buckets, const Subgraph& subgraph, const InputSpecs& full, Setup& setup) {
  const std::unique_ptr<Graph> at_full = ImportAt(subgraph, full, onnx::Dialect::kOwnCpu);
  const std::vector<Shape> shapes = ShapesOf(full);
  for (Bucket& bucket : buckets) {
    const int64_t size = shapes[bucket.inputs[0].tensor][bucket.inputs[0].axis], less = (size + 1) / 2;
    InputSpecs shorter = full;
    for (const auto [tensor, axis] : bucket.inputs) shorter[tensor].type.shape[axis] = less;
    const std::unique_ptr<Graph> at_shorter = ImportAt(subgraph, shorter, onnx::Dialect::kOwnCpu);
    for (int32_t output = 0; output < at_full->outputs.size(); ++output) {
      const Shape &a = at_full->outputs[output].shape(), &b = at_shorter->outputs[output].shape();
      for (int32_t axis = 0; axis < a.size(); ++axis) {
        if (a.size() == b.size() && a[axis] == b[axis]) continue;
        if (a.size() != b.size() || a[axis] != size || b[axis] != less) {
          RefuseBuckets(setup, fmt::format("a context model cannot tell how to cut the output '{}', whose shape "
                                           "depends on {} without being equal to it",
                                           subgraph.output_names[output], bucket.dim));
        }
        bucket.outputs.push_back({output, axis});
      }
    }
    CheckPadding(subgraph, shorter, {}, shapes, setup);
  }
}

}  // namespace hb
