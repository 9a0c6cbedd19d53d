// A subgraph as it is imported at its capacity, and how its imports at true sizes differ from that.
//
// Importers know only concrete shapes. So what follows from a dimension is not derived but observed: two imports are
// matched node by node, and each shape, attribute and constant that differs depends on the sizes.
#pragma once

#include <unordered_map>
#include <vector>

#include "compile/subgraph.h"

namespace hb::padding {

// The least and the largest value of a constant. NaN counts as both infinities.
struct Bounds {
  double low = 0, high = 0;
};

// Whether the values are too small to be a mask that stands for minus infinity.
inline bool IsTame(const Bounds& bounds) { return bounds.low > -0x1p15 && bounds.high < 0x1p15; }

// A constant that is another one at a sample's sizes than at the capacity.
struct OwnConstant {
  ConstantPtr bytes;
  Digest digest;
  Bounds bounds;
  bool is_corner;  // it equals the start of the capacity's constant along each axis
};

// The import at one set of true sizes. Nodes are known by the ids of their matches in the outline.
struct Sample {
  InputSpecs inputs;
  std::vector<int64_t> dims;                       // of all nodes, at Outline::FirstDim
  std::unordered_map<int, Attrs> attrs;            // those that differ from the outline's
  std::unordered_map<int, OwnConstant> constants;  // the same
};

// For one thread at a time.
class Outline {
 public:
  // Throws as ImportAt does.
  Outline(Subgraph subgraph, const InputSpecs& capacity, Dialect primitives);

  // Imports the subgraph at `inputs`, and throws as ImportAt does.
  std::unique_ptr<Graph> Import(const InputSpecs& inputs) const;
  // Throws Unsupported, which names the node, if `imported` has other nodes or a tensor that the capacity cannot hold.
  Sample Match(const InputSpecs& inputs, const Graph& imported);

  const Graph& graph() const { return *graph_; }
  // The live nodes, each after its inputs.
  const Values& nodes() const { return nodes_; }
  // The capacity itself, as a sample.
  const Sample& full() const { return full_; }
  size_t FirstDim(Value node) const { return first_dims_[node->id]; }
  // The bytes and the bounds of one of the outline's constants. Each is computed once.
  const Blob& BytesOf(Value constant);
  Bounds BoundsOf(Value constant);
  // Throws Unsupported, with the ONNX node behind `node` in front of `why`.
  [[noreturn]] void Refuse(Value node, std::string_view why) const;

  const Dialect dialect;

 private:
  void MatchConstant(Value mine, Value theirs, Value user, Sample& sample);

  const Subgraph subgraph_;
  std::unique_ptr<Graph> graph_;
  Values nodes_;
  std::vector<size_t> first_dims_;
  Sample full_;
  std::unordered_map<int, Blob> bytes_;
  std::unordered_map<int, Bounds> bounds_;
};

}  // namespace hb::padding
