#include "session/declared_capacities.h"

#include "padding/saved.h"

namespace hb {
namespace {

// The dimensions of one declared set that follow from the buckets. Inside a model they often have no name.
std::vector<padding::Dimension> BucketedDimensions(const onnx::Model& model, const InputSpecs& set,
                                                   const std::vector<InputSpecs>& all_sets,
                                                   const std::map<std::string, Ints>& buckets) {
  std::vector<padding::Dimension> dimensions = padding::DimensionsOf(model, set, {buckets, true});
  const bool has_names = std::ranges::any_of(dimensions, &padding::Dimension::is_bucketed);
  for (padding::Dimension& dimension : dimensions) {
    if (has_names && !dimension.is_bucketed) {
      std::erase_if(dimension.places, [&](const padding::Place& place) {
        return std::ranges::all_of(all_sets, [&](const InputSpecs& other) {
          const Shape& shape = other[place.input].type.shape;
          return place.axis < shape.size() && shape[place.axis] == dimension.size;
        });
      });
    }
    dimension.capacity = dimension.size;
    dimension.is_bucketed = true;
  }
  std::erase_if(dimensions, [](const padding::Dimension& dimension) { return dimension.places.empty(); });
  return dimensions;
}

// Version 1 of the format pads with zeros and has no feeds: its writer had found that harmless.
FitFunction FitOfBuckets(const Buckets& buckets, const Program& program) {
  std::vector<Shape> whole;
  whole.reserve(program.outputs.size());
  for (const ProgramOutput& output : program.outputs) whole.push_back(output.type.shape);
  return [buckets, capacity = program.inputs, whole](InputSpecs inputs) -> std::optional<padding::Fitting> {
    std::vector<Shape> outputs = whole;
    for (const Bucket& bucket : buckets) {
      const int64_t size = inputs.at(bucket.inputs[0].tensor).type.shape.at(bucket.inputs[0].axis);
      for (const auto [tensor, axis] : bucket.outputs) outputs.at(tensor).at(axis) = size;
      for (const auto [tensor, axis] : bucket.inputs) {
        int64_t& own = inputs.at(tensor).type.shape.at(axis);
        if (own == size) own = capacity[tensor].type.shape[axis];
      }
    }
    return inputs == capacity ? std::optional(padding::Fitting{{}, std::move(outputs)}) : std::nullopt;
  };
}

}  // namespace

std::vector<CapacityPtr> DeclareCapacities(const Subgraph& subgraph, const std::vector<InputSpecs>& sets,
                                           const std::map<std::string, Ints>& buckets, Dialect dialect,
                                           Diagnostics& diagnostics) {
  std::vector<CapacityPtr> capacities(sets.size());
  bool has_warned = false;
  for (size_t i = 0; i < sets.size() && !buckets.empty(); ++i) {
    const std::vector<padding::Dimension> dimensions = BucketedDimensions(*subgraph.model, sets[i], sets, buckets);
    if (dimensions.empty()) continue;
    std::string obstacle;
    try {
      auto capacity = std::make_shared<padding::Capacity>(subgraph, sets[i], dialect, std::vector<InputSpecs>(),
                                                          padding::ProbesBelow(sets[i], dimensions));
      obstacle = capacity->obstacle;
      if (!capacity->SampleSizes().empty()) capacities[i] = std::move(capacity);
    } catch (const Error& error) {
      obstacle = error.what();
    }
    if (!capacities[i] && !obstacle.empty() && !std::exchange(has_warned, true))
      diagnostics.WarnOnce(padding::Explain(subgraph, dimensions[0], obstacle));
  }
  return capacities;
}

FitFunction FitOf(const CapacityPtr& capacity) {
  if (!capacity) return nullptr;
  return [capacity](const InputSpecs& inputs) { return capacity->Fit(inputs); };
}

std::string SaveCapacities(const Subgraph& subgraph, Dialect dialect, std::vector<CapacityPtr> capacities) {
  std::erase(capacities, nullptr);
  return capacities.empty() ? "" : padding::SavePadding(subgraph, dialect, capacities);
}

LoadedCapacities LoadCapacities(const Subgraph& subgraph, const SavedPartition& saved) {
  const size_t count = subgraph.input_names.size();
  const padding::SavedPadding stored =
      saved.padding.empty() ? padding::SavedPadding() : padding::ReadPadding(saved.padding);
  if (stored.model &&
      (stored.model->main.inputs.size() != count || stored.model->main.outputs.size() != subgraph.output_names.size()))
    Fail<InvalidBinary>("its nodes have other inputs or outputs than its graphs");
  Subgraph source = subgraph;
  source.model = stored.model;
  LoadedCapacities loaded{{}, std::vector<bool>(count)};
  for (const Program& program : saved.programs) {
    for (size_t i = 0; i < count; ++i) loaded.specialized[i] = loaded.specialized[i] || program.inputs[i].value;
    const auto found = std::ranges::find_if(stored.capacities, [&](const padding::SavedCapacity& capacity) {
      return std::equal(capacity.sizes.begin(), capacity.sizes.end(), program.inputs.begin());
    });
    FitFunction& fit = loaded.fits.emplace_back(saved.buckets.empty() ? nullptr : FitOfBuckets(saved.buckets, program));
    if (found == stored.capacities.end()) continue;
    // Restoring takes several imports, so it waits for the first run that needs it.
    fit = [source, dialect = stored.dialect, own = *found, specs = program.inputs,
           capacity = CapacityPtr()](const InputSpecs& inputs) mutable {
      if (!capacity) capacity = padding::Restore(source, dialect, own);
      if (capacity->specs() != specs) Fail<InvalidBinary>("{} has other inputs than its masks.", source.name);
      return capacity->Fit(inputs);
    };
  }
  return loaded;
}

}  // namespace hb
