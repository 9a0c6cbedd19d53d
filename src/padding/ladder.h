// The dimensions of a partition's inputs, and the capacities that they are padded to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compile/subgraph.h"

namespace hb::padding {

// Up to this size a dimension is short: most likely a batch.
inline constexpr int64_t kShort = 16;

// Among up to this many dimensions, one is looked for that follows from others.
inline constexpr size_t kMostTied = 4;

// The default capacity for a size: 1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192 and so on. From 32 on, the padding is on
// average 15% of the capacity.
int64_t RungFor(int64_t size);

struct Ladder {
  std::map<std::string, Ints> buckets;  // the capacities of named dimensions, ascending
  bool pads_others = false;             // to RungFor
};

// An axis of an input, and the name of its dimension, which may be empty.
struct Place {
  size_t input, axis;
  std::string name;
};

// Open axes that have one size, and so one capacity. Their names do not tell which must be equal.
struct Dimension {
  int64_t size, capacity;
  std::vector<Place> places;
  bool is_bucketed = false;
};

// The axes of `inputs` that the model leaves open and that `ladder` covers. A size beyond the last bucket is its own
// capacity.
std::vector<Dimension> DimensionsOf(const onnx::Model& model, const InputSpecs& inputs, const Ladder& ladder);

// `inputs` with each dimension at its capacity. So is an integer of that size in a value that is compiled in.
InputSpecs AtCapacity(InputSpecs inputs, const std::vector<Dimension>& dimensions);

// Smaller sizes than the capacities, chosen to show whatever depends on a size. Not all need suit the model.
std::vector<InputSpecs> ProbesBelow(const InputSpecs& inputs, const std::vector<Dimension>& dimensions);

// Whether the tensors of `inputs` can be padded to those that `capacity` starts with.
bool Holds(const InputSpecs& capacity, const InputSpecs& inputs);

// The message that a dimension is not padded. `cause` names the node.
std::string Explain(const Subgraph& subgraph, const Dimension& dimension, std::string_view cause);

}  // namespace hb::padding
