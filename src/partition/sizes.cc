#include "partition/sizes.h"

#include "base/error.h"
#include "base/text.h"
#include "ir/shape.h"

namespace hb {
namespace {

constexpr size_t kMaxDeclaredSets = 256;

std::vector<const onnx::ValueInfo*> InputsOf(const onnx::Model& model) {
  std::vector<const onnx::ValueInfo*> inputs;
  for (const int id : model.main.inputs) {
    if (!model.values[id].constant && model.values[id].dtype) inputs.push_back(&model.values[id]);
  }
  return inputs;
}

std::vector<std::string> DimNames(const onnx::Model& model) {
  std::set<std::string> names;
  for (const onnx::ValueInfo* input : InputsOf(model)) {
    for (const onnx::Dim& dim : input->dims.value_or(std::vector<onnx::Dim>())) {
      if (dim.size < 0 && !dim.name.empty()) names.insert(dim.name);
    }
  }
  return {names.begin(), names.end()};
}

std::string ListOrNone(const std::vector<std::string>& names) { return names.empty() ? "none" : Enumerate(names, 12); }

// " There is no 'lenght'; ..." if `name` is none of `known`, else nothing.
std::string IfMisspelt(const std::string& name, const std::vector<std::string>& known) {
  if (known.empty() || std::ranges::count(known, name) > 0) return "";
  return fmt::format(" '{}' is unknown or misspelt; the nearest is '{}'.", name,
                     Nearest(name, {known.begin(), known.end()}));
}

Ints ParseSizes(std::string_view option, std::string_view item, std::string_view text, char separator, int lowest) {
  Ints sizes;
  for (const std::string& part : Split(Lowercase(text), separator)) {
    sizes.push_back(ParseInteger(part).value_or(-1));
    if (sizes.back() < lowest || sizes.back() > INT32_MAX) {
      Fail<InvalidArgument>("The option {} cannot hold '{}': '{}' is not a size.", option, item, part);
    }
  }
  return sizes;
}

void BindDim(Sizes& sizes, const std::string& name, int64_t size) {
  if (const int64_t first = sizes.dims.emplace(name, size).first->second; first != size) {
    Fail<InvalidArgument>("The option shapes gives the dimension {} two sizes, {} and {}. Separate sets with ';'.",
                          name, first, size);
  }
}

void BindInput(Sizes& sizes, const onnx::ValueInfo& input, const Shape& shape, std::string_view item) {
  if (!sizes.inputs.emplace(input.name, shape).second) {
    Fail<InvalidArgument>("The option shapes gives the input {} two shapes. Separate sets with ';'.", input.name);
  }
  if (!input.dims) return;
  if (input.dims->size() != shape.size()) {
    Fail<InvalidArgument>("The option shapes cannot hold '{}': that input has {} dimensions.", item,
                          input.dims->size());
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const onnx::Dim& dim = (*input.dims)[axis];
    if (dim.size >= 0 && dim.size != shape[axis]) {
      Fail<InvalidArgument>("The option shapes cannot hold '{}': the model fixes axis {} at {}.", item, axis, dim.size);
    }
    if (dim.size < 0 && !dim.name.empty()) BindDim(sizes, dim.name, shape[axis]);
  }
}

Sizes ParseSet(const std::string& text, const onnx::Model& model) {
  const std::vector<const onnx::ValueInfo*> inputs = InputsOf(model);
  const std::vector<std::string> dims = DimNames(model);
  Sizes sizes;
  for (const std::string& item : Split(text, ',')) {
    const size_t mark = item.find_last_of("=:");
    const std::string name(Trim(std::string_view(item).substr(0, mark)));
    const Shape shape = mark == std::string::npos ? Shape() : ParseSizes("shapes", item, item.substr(mark + 1), 'x', 0);
    const auto input = std::find_if(inputs.begin(), inputs.end(), [&](auto* value) { return value->name == name; });
    if (input != inputs.end() && mark != std::string::npos) {
      BindInput(sizes, **input, shape, item);
    } else if (std::binary_search(dims.begin(), dims.end(), name) && shape.size() == 1) {
      BindDim(sizes, name, shape[0]);
    } else {
      std::vector<std::string> names(inputs.size());
      std::transform(inputs.begin(), inputs.end(), names.begin(), [](auto* value) { return value->name; });
      std::vector<std::string> all = names;
      all.insert(all.end(), dims.begin(), dims.end());
      Fail<InvalidArgument>(
          "The option shapes cannot hold '{}': it takes INPUT=1x128 or DIMENSION=128. The model's inputs are {}, and "
          "its named dimensions are {}.{}",
          item, ListOrNone(names), ListOrNone(dims), IfMisspelt(name, all));
    }
  }
  return sizes;
}

// Empty if every input has a shape.
std::vector<std::string> InputsWithoutShape(const Sizes& sizes, const onnx::Model& model) {
  std::vector<std::string> names;
  for (const onnx::ValueInfo* input : InputsOf(model)) {
    if (!sizes.TypeOf(*input)) names.push_back(input->name);
  }
  return names;
}

std::vector<Sizes> ForEveryBucket(std::vector<Sizes> sets, const BucketSizes& buckets) {
  for (const auto& [name, bucket] : buckets) {
    std::vector<Sizes> repeated;
    for (Sizes& sizes : sets) {
      for (const int64_t size : bucket) {
        sizes.dims[name] = size;
        repeated.push_back(sizes);
      }
    }
    sets = std::move(repeated);
    if (sets.size() > kMaxDeclaredSets) break;
  }
  return sets;
}

// A context model needs every dimension. If only shape_buckets is given, the first axis of each input is taken as a
// batch of 1.
void AssumeBatchOfOne(std::vector<Sizes>& sets, const onnx::Model& model, const Logger& log) {
  for (const onnx::ValueInfo* input : InputsOf(model)) {
    if (!input->dims || input->dims->empty() || input->dims->front().name.empty() || sets[0].Of(input->dims->front()))
      continue;
    const std::string& name = input->dims->front().name;
    log.Warn("The context model is saved with {0}=1. The option shapes declares other sizes: shapes={0}=4.", name);
    for (Sizes& sizes : sets) sizes.dims[name] = 1;
  }
}

}  // namespace

std::optional<int64_t> Sizes::Of(const onnx::Dim& dim) const {
  if (dim.size >= 0) return dim.size;
  if (const auto found = dims.find(dim.name); found != dims.end()) return found->second;
  for (const char sign : {'+', '*'}) {
    const std::vector<std::string> terms = Split(dim.name, sign);
    if (terms.size() < 2) continue;
    int64_t total = sign == '*';
    for (const std::string& term : terms) {
      const std::optional<int64_t> size = Of({ParseInteger(term).value_or(-1), term});
      if (!size || *size > INT32_MAX || total > INT32_MAX) return std::nullopt;
      total = sign == '*' ? total * *size : total + *size;
    }
    return total;
  }
  return std::nullopt;
}

std::optional<TensorType> Sizes::TypeOf(const onnx::ValueInfo& value) const {
  const auto given = inputs.find(value.name);
  if (!value.dtype || (!value.dims && given == inputs.end())) return std::nullopt;
  if (!value.dims) return TensorType(*value.dtype, given->second);
  TensorType type(*value.dtype, {});
  for (const onnx::Dim& dim : *value.dims) {
    const std::optional<int64_t> size = Of(dim);
    if (!size && given == inputs.end()) return std::nullopt;
    type.shape.push_back(size ? *size : given->second[type.shape.size()]);
  }
  return type;
}

BucketSizes ParseBuckets(const PartitionSettings& settings, const onnx::Model& model) {
  BucketSizes buckets;
  for (const std::string& item : Split(settings.shape_buckets, ';')) {
    const size_t mark = item.find_last_of(":=");
    const std::string name(Trim(std::string_view(item).substr(0, mark)));
    Ints sizes = mark == std::string::npos ? Ints() : ParseSizes("shape_buckets", item, item.substr(mark + 1), ',', 1);
    const std::vector<std::string> dims = DimNames(model);
    if (sizes.empty() || !std::binary_search(dims.begin(), dims.end(), name) || buckets.contains(name)) {
      Fail<InvalidArgument>(
          "The option shape_buckets cannot hold '{}': it takes DIMENSION:64,128, once for each dimension and with ';' "
          "between. The model's named dimensions are {}.{}",
          item, ListOrNone(dims), IfMisspelt(name, dims));
    }
    std::sort(sizes.begin(), sizes.end());
    sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
    buckets[name] = std::move(sizes);
  }
  return buckets;
}

std::vector<Sizes> DeclaredSizes(const PartitionSettings& settings, const onnx::Model& model, const Logger& log) {
  std::vector<Sizes> sets;
  for (const std::string& text : Split(settings.shapes, ';')) sets.push_back(ParseSet(text, model));
  if (InputsWithoutShape({}, model).empty()) return {Sizes()};
  const BucketSizes buckets = ParseBuckets(settings, model);
  if (sets.empty() && !settings.writes_context_model) return {};
  sets = ForEveryBucket(sets.empty() ? std::vector<Sizes>(1) : sets, buckets);
  if (settings.shapes.empty() && !buckets.empty()) AssumeBatchOfOne(sets, model, log);
  if (sets.size() > kMaxDeclaredSets) {
    Fail<InvalidArgument>("shapes and shape_buckets declare more than the limit of {} sets of shapes.",
                          kMaxDeclaredSets);
  }
  for (const Sizes& sizes : sets) {
    const std::vector<std::string> open = InputsWithoutShape(sizes, model);
    if (open.empty()) continue;
    Fail<InvalidArgument>(
        "{}: the shape of {} is dynamic. Declare it with the option shapes, as in shapes={}=1x128, or with "
        "shape_buckets, or for a language model's cache with decoder_sizes. The model's named dimensions are {}.",
        settings.writes_context_model ? "No context model can be written" : "The option shapes is incomplete",
        Enumerate(open, 6), open[0], ListOrNone(DimNames(model)));
  }
  return sets;
}

}  // namespace hb
