// The values that enter partitions. A partition alone knows only their declared types; the whole model often tells
// more.
#pragma once

#include <set>

#include "compile/subgraph.h"
#include "partition/partitioning.h"
#include "session/detour.h"

namespace hb {

class BoundaryValues {
 public:
  BoundaryValues() = default;
  // `declared` are the sets of sizes to compile for. `checked_inputs` are the values whose declared shapes ONNX Runtime
  // enforces.
  BoundaryValues(const onnx::Model& model, const Partitioning& partitioning, const std::vector<Sizes>& declared,
                 const std::vector<int>& checked_inputs, Dialect dialect);

  // For each input of the subgraph, whether it follows from shapes alone, so that its value is compiled in.
  std::vector<bool> Specialized(const Subgraph& subgraph) const;
  // Its inputs are empty if no setting steers a node of the subgraph.
  Steering SteeringOf(const Subgraph& subgraph) const;

  // Whether every run gives the subgraph the same shapes.
  bool AreFixed(const Subgraph& subgraph) const;
  // Whether the declared sizes tell enough of a value that enters a partition to compile for it.
  bool IsKnownAhead(const onnx::ValueInfo& input) const;
  // The distinct inputs that the subgraph gets at the declared sizes. Empty if those do not tell.
  std::vector<InputSpecs> DeclaredSpecs(const Subgraph& subgraph, const PartitionSettings& settings) const;

 private:
  struct BoundaryValue {
    bool is_specialized = false, is_fixed = false;
    std::vector<std::optional<InputSpec>> specs;  // for each declared set of sizes; null where it depends on the data
  };
  const BoundaryValue& Find(const onnx::ValueInfo& input) const;

  std::map<std::string, BoundaryValue> by_name_;
  std::set<std::string> steered_;  // the names of the outputs of steered nodes
  size_t sets_ = 0;
  Dialect dialect_ = Dialect::kQnn;
};

}  // namespace hb
