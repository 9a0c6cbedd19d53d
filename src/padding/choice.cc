#include "padding/choice.h"

#include <set>

namespace hb::padding {
namespace {

struct Trial {
  const Subgraph& subgraph;
  const InputSpecs& inputs;
  Dialect dialect;

  bool Imports(const std::vector<Dimension>& dimensions) const {
    return CanImportAt(subgraph, AtCapacity(inputs, dimensions), dialect);
  }

  // Empty if the dimensions can be padded.
  std::string WhyNot(const std::vector<Dimension>& dimensions) const { return WhyNot(dimensions, inputs); }
  std::string WhyNot(const std::vector<Dimension>& dimensions, const InputSpecs& sample) const {
    try {
      const Capacity capacity(subgraph, AtCapacity(inputs, dimensions), dialect, {sample}, {});
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  }

  // One dimension may follow from others, as a mask's length is that of the past plus that of the new tokens. This
  // gives one of `dimensions` the capacity that would follow, and returns false if the model takes none such.
  bool Tie(std::vector<Dimension>& dimensions) const {
    std::ranges::stable_sort(dimensions, std::greater(), &Dimension::size);
    for (Dimension& tied : dimensions) {
      Ints candidates, growths{0};
      for (const Dimension& other : dimensions) {
        if (other.size >= tied.size || tied.is_bucketed) continue;
        if (tied.size % other.size == 0) candidates.push_back(tied.size / other.size * other.capacity);
        for (const int64_t growth : growths) candidates.push_back(tied.size + growth + other.capacity - other.size);
        growths.push_back(other.capacity - other.size);
      }
      const int64_t own = tied.capacity;
      for (const int64_t capacity : std::set(candidates.begin(), candidates.end())) {
        tied.capacity = capacity;
        if (capacity != own && WhyNot(dimensions).empty()) return true;
      }
      tied.capacity = own;
    }
    return false;
  }

  // A model may want a rounder size than the ladder's, or have a table of positions that ends below it. This gives the
  // last of `dimensions` a capacity that the model takes, and returns false if it finds none.
  bool MoveLast(std::vector<Dimension>& dimensions) const {
    Dimension& last = dimensions.back();
    int64_t taken = last.size + 1, refused = last.capacity;
    const auto takes = [&](int64_t capacity) {
      last.capacity = capacity;
      return Imports(dimensions);
    };
    if (!last.is_bucketed && takes(RungFor(refused + 1))) return true;
    if (taken == refused || !takes(taken)) {
      last.capacity = last.size - 1;
      const InputSpecs shorter = AtCapacity(inputs, {last});
      last.capacity = last.size;
      return WhyNot(dimensions, shorter).empty();
    }
    while (refused - taken > 1) {
      const int64_t middle = (taken + refused) / 2;
      (takes(middle) ? taken : refused) = middle;
    }
    last.capacity = taken;
    return true;
  }
};

}  // namespace

Choice ChooseCapacity(const Subgraph& subgraph, const InputSpecs& inputs, std::vector<Dimension> dimensions,
                      Dialect dialect) {
  const Trial trial{subgraph, inputs, dialect};
  if (trial.WhyNot(dimensions).empty() || (dimensions.size() <= kMostTied && trial.Tie(dimensions)))
    return {std::move(dimensions)};
  Choice choice;
  for (const Dimension& dimension : dimensions) {
    choice.padded.push_back(dimension);
    std::string cause = trial.WhyNot(choice.padded);
    if (cause.empty()) continue;
    const bool is_refused = !trial.Imports(choice.padded), is_fixed = is_refused && !trial.MoveLast(choice.padded);
    if (is_refused && !is_fixed) cause = trial.WhyNot(choice.padded);
    if (cause.empty()) continue;
    choice.padded.pop_back();
    choice.obstacles.push_back({dimension, std::move(cause), is_fixed});
  }
  return choice;
}

}  // namespace hb::padding
