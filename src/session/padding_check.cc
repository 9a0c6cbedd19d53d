#include "session/padding_check.h"

#include <cmath>
#include <random>

#include "ir/elements.h"
#include "onnx/import.h"

namespace hb {
namespace {

// The graph on our CPU backend, at `shapes`.
RunFunction CompileForCpu(const Subgraph& subgraph, InputSpecs specs, const std::vector<Shape>& shapes,
                          const Loader& loader) {
  for (size_t i = 0; i < specs.size(); ++i) specs[i].type.shape = shapes[i];
  return loader.CompileAndLoad(subgraph, std::move(specs), CpuTarget());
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

[[noreturn]] void RefuseBuckets(const PaddingChecker& checker, std::string_view why) {
  Fail<InvalidArgument>(
      "shape_buckets={} cannot be used with this model: {}. Padding is harmless only where a mask or the operators "
      "keep it apart. Remove the option, and each shape is compiled as it comes.",
      checker.option, why);
}

// Compares runs with and without padding, at one pair of shapes.
class PaddingTrial {
 public:
  PaddingTrial(const Subgraph& subgraph, const InputSpecs& specs, const std::vector<Shape>& padded,
               const PaddingChecker& checker, const abi::ThreadPool* pool)
      : subgraph_(subgraph),
        specs_(specs),
        padded_(padded),
        checker_(checker),
        pool_(pool),
        plain_(CompileForCpu(subgraph, specs, ShapesOf(specs), checker.loader)) {
    try {
      wide_ = CompileForCpu(subgraph, specs, padded, checker.loader);
    } catch (const InvalidArgument& error) {
      RefuseBuckets(checker, error.what());
    }
  }

  void OnGivenInputs(std::span<const InputTensor> inputs) const {
    HeldOutputs expected;
    plain_(RunArgsInto(inputs, expected, pool_));
    if (const auto why = FindChange(inputs, expected)) RefuseBuckets(checker_, *why);
  }

  // A caller's first inputs are often zeros, which hide what padding with zeros does. So do positive values under a
  // maximum, and negative ones under a minimum. `given` supplies the integers for a first trial, and may be empty.
  void OnOwnInputs(std::span<const InputTensor> given) const {
    for (const std::span<const InputTensor> integers : {given, {}}) {
      if (const auto why = Try(integers, 1, SIZE_MAX)) RefuseBuckets(checker_, *why);
      if (given.empty()) break;
    }
    const auto why = Try({}, -1, SIZE_MAX);
    // A mask that is held in floats means nothing when it is negative, so each input that may be one is tried as ones.
    for (size_t mask = 0; why && mask < specs_.size(); ++mask) {
      if (MayBeMask(mask) && !Try({}, -1, mask)) return;
    }
    if (why) RefuseBuckets(checker_, *why);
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
    HeldOutputs expected;
    try {
      plain_(RunArgsInto(inputs, expected, pool_));
    } catch (const Error&) {
      if (pool_ && pool_->terminate && *pool_->terminate) throw;
      return std::nullopt;
    }
    return FindChange(inputs, expected);
  }

  // How padding changes the outputs from `expected`, if it does.
  std::optional<std::string> FindChange(std::span<const InputTensor> inputs, const HeldOutputs& expected) const {
    HeldOutputs actual;
    try {
      RunPadded(
          RunArgsInto(inputs, actual, pool_), padded_,
          [&](size_t output, const Shape&) { return expected.at(output).type.shape; }, wide_);
    } catch (const InvalidArgument& error) {
      return error.what();
    }
    // Longer sums round differently, and a quantised or fp16 layer passes each such difference on as a whole level.
    const bool is_coarse = onnx::HasQuantization(*subgraph_.model);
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
  const PaddingChecker& checker_;
  const abi::ThreadPool* pool_;
  RunFunction plain_, wide_;
};

// A stride or a window can make padding harmless at one length and not at the next, so the check is repeated with each
// padded axis one shorter, where the model takes that.
void CheckOneShorter(const Subgraph& subgraph, InputSpecs specs, const std::vector<Shape>& padded,
                     const PaddingChecker& checker, const abi::ThreadPool* pool) {
  for (size_t i = 0; i < specs.size(); ++i) {
    if (specs[i].value) return;
    for (size_t axis = 0; int64_t & size : specs[i].type.shape) {
      if (size != padded[i][axis++]) size += size > 1 ? -1 : 1;
    }
  }
  if (CanImportAt(subgraph, specs, Dialect::kOwnCpu))
    PaddingTrial(subgraph, specs, padded, checker, pool).OnOwnInputs({});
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

void PaddingChecker::Check(const Subgraph& subgraph, const InputSpecs& specs, const std::vector<Shape>& shapes,
                           const RunArgs& args) const {
  const PaddingTrial check(subgraph, specs, shapes, *this, args.pool);
  if (!args.inputs.empty()) check.OnGivenInputs(args.inputs);
  check.OnOwnInputs(args.inputs);
  CheckOneShorter(subgraph, specs, shapes, *this, args.pool);
}

void PaddingChecker::PrepareForSaving(Buckets& buckets, const Subgraph& subgraph, const InputSpecs& full) const {
  const std::unique_ptr<Graph> at_full = ImportAt(subgraph, full, Dialect::kOwnCpu);
  const std::vector<Shape> shapes = ShapesOf(full);
  for (Bucket& bucket : buckets) {
    const int64_t size = shapes[bucket.inputs[0].tensor][bucket.inputs[0].axis], less = (size + 1) / 2;
    InputSpecs shorter = full;
    for (const auto [tensor, axis] : bucket.inputs) shorter[tensor].type.shape[axis] = less;
    const std::unique_ptr<Graph> at_shorter = ImportAt(subgraph, shorter, Dialect::kOwnCpu);
    for (int32_t output = 0; output < at_full->outputs.size(); ++output) {
      const Shape &a = at_full->outputs[output].shape(), &b = at_shorter->outputs[output].shape();
      for (int32_t axis = 0; axis < a.size(); ++axis) {
        if (a.size() == b.size() && a[axis] == b[axis]) continue;
        if (a.size() != b.size() || a[axis] != size || b[axis] != less) {
          RefuseBuckets(*this, fmt::format("a context model cannot tell how to cut the output '{}', whose shape "
                                           "depends on {} without being equal to it",
                                           subgraph.output_names[output], bucket.dim));
        }
        bucket.outputs.push_back({output, axis});
      }
    }
    Check(subgraph, shorter, shapes, {});
  }
}

}  // namespace hb
