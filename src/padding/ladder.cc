#include "padding/ladder.h"

#include <algorithm>
#include <bit>

#include "ir/elements.h"

namespace hb::padding {
namespace {

// Some exporters give every unknown dimension the name "?".
std::string NameOf(const onnx::Dim& dim) { return dim.name == "?" ? "" : dim.name; }

// The parts of a dimension that may differ in another run. Axes of one name are one part, and unnamed ones are if they
// are of different inputs.
std::vector<Dimension> PartsOf(const Dimension& dimension) {
  std::vector<Dimension> parts;
  for (const Place& place : dimension.places) {
    const auto part = std::ranges::find_if(parts, [&](const Dimension& other) {
      return other.places[0].name == place.name && (!place.name.empty() || other.places.back().input != place.input);
    });
    (part != parts.end() ? *part : parts.emplace_back(Dimension{dimension.size, dimension.capacity}))
        .places.push_back(place);
  }
  return parts;
}

// One more than half leaves an odd size after any number of halvings. Many image models take only multiples of 32.
Ints SizesBelow(const Dimension& dimension) {
  const int64_t capacity = dimension.capacity;
  Ints sizes{capacity - 1, capacity - 2, capacity / 2 + 1, capacity / 2, capacity - 32};
  if (dimension.is_bucketed || capacity <= kShort) sizes.insert(sizes.end(), {1, 2, 3, capacity / 4 + 1});
  EraseIf(sizes, [&](int64_t size) { return size < 1 || size >= capacity; });
  return sizes;
}

}  // namespace

int64_t RungFor(int64_t size) {
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  return power > 32 && size <= power / 4 * 3 ? power / 4 * 3 : power;
}

std::vector<Dimension> DimensionsOf(const onnx::Model& model, const InputSpecs& inputs, const Ladder& ladder) {
  std::vector<Dimension> dimensions;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const onnx::ValueInfo& info = model.values[model.main.inputs[input]];
    const Shape& shape = inputs[input].type.shape;
    if (info.constant || inputs[input].value || inputs[input].type.count() == 0) continue;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const onnx::Dim dim = info.dims && info.dims->size() == shape.size() ? (*info.dims)[axis] : onnx::Dim();
      const auto bucket = ladder.buckets.find(dim.name);
      Dimension own{shape[axis], RungFor(shape[axis]), {}, bucket != ladder.buckets.end()};
      if (dim.size == own.size || (!own.is_bucketed && !ladder.pads_others)) continue;
      if (own.is_bucketed) {
        const auto* next = std::ranges::lower_bound(bucket->second, own.size);
        own.capacity = next == bucket->second.end() ? own.size : *next;
      }
      if (own.capacity == 1) continue;
      const auto known = std::ranges::find_if(dimensions, [&](const Dimension& other) {
        return other.size == own.size && other.capacity == own.capacity && other.is_bucketed == own.is_bucketed;
      });
      (known != dimensions.end() ? *known : dimensions.emplace_back(own)).places.push_back({input, axis, NameOf(dim)});
    }
  }
  return dimensions;
}

InputSpecs AtCapacity(InputSpecs inputs, const std::vector<Dimension>& dimensions) {
  for (const Dimension& dimension : dimensions) {
    for (const Place& place : dimension.places) inputs[place.input].type.shape[place.axis] = dimension.capacity;
  }
  for (InputSpec& input : inputs) {
    const DType dtype = input.type.dtype;
    if (!input.value || (dtype != DType::kInt64 && dtype != DType::kInt32)) continue;
    for (int64_t i = 0; i < input.type.count(); ++i) {
      const auto size = LoadElement<int64_t>(dtype, input.value->data(), i);
      const auto found = std::ranges::find(dimensions, size, &Dimension::size);
      if (found != dimensions.end() && size > 1) StoreElement(dtype, input.value->data(), i, found->capacity);
    }
  }
  return inputs;
}

std::vector<InputSpecs> ProbesBelow(const InputSpecs& inputs, const std::vector<Dimension>& dimensions) {
  // Each probe costs an import. What the probes miss shows at a run, and costs one more compile.
  constexpr size_t kMostProbes = 48, kMostParts = 4;
  std::vector<InputSpecs> probes;
  const auto add = [&](InputSpecs probe) {
    if (probes.size() < kMostProbes && std::ranges::count(probes, probe) == 0) probes.push_back(std::move(probe));
  };
  // Dimensions may be tied by a difference or by a ratio.
  for (const bool halves : {false, true}) {
    std::vector<Dimension> all = dimensions;
    for (Dimension& dimension : all)
      dimension.capacity = halves ? (dimension.capacity + 1) / 2 : dimension.capacity - 1;
    add(AtCapacity(inputs, all));
  }
  for (size_t i = 0; i < dimensions.size(); ++i) {
    for (size_t other = 0; other < i && dimensions.size() <= kMostTied; ++other) {
      std::vector<Dimension> pair = dimensions;
      --pair[i].capacity;
      --pair[other].capacity;
      add(AtCapacity(inputs, pair));
    }
    std::vector<Dimension> parts = PartsOf(dimensions[i]);
    if (parts.size() == 1 || parts.size() > kMostParts) parts.clear();
    for (const int64_t size : SizesBelow(dimensions[i])) {
      std::vector<Dimension> lowered = dimensions;
      lowered[i].capacity = size;
      add(AtCapacity(inputs, lowered));
      for (Dimension part : size == dimensions[i].capacity - 1 || size * 2 == dimensions[i].capacity
                                ? parts
                                : std::vector<Dimension>()) {
        part.capacity = size;
        lowered = dimensions;
        lowered.push_back(std::move(part));
        add(AtCapacity(inputs, lowered));
      }
    }
  }
  return probes;
}

bool Holds(const InputSpecs& capacity, const InputSpecs& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType &own = inputs[i].type, &room = capacity.at(i).type;
    if (own.dtype != room.dtype || !std::ranges::equal(own.shape, room.shape, std::less_equal())) return false;
  }
  return true;
}

std::string Explain(const Subgraph& subgraph, const Dimension& dimension, std::string_view cause) {
  const Place& first = dimension.places[0];
  return fmt::format("{} is compiled for each size of axis {} of '{}'{}, which cannot be padded because of {}.",
                     subgraph.name, first.axis, subgraph.input_names[first.input],
                     first.name.empty() ? "" : " (" + first.name + ")", cause);
}

}  // namespace hb::padding
