// The capacities that shape_buckets declares: compiled when the session is created, and kept by a context model.
#pragma once

#include "program/context_metadata.h"
#include "session/partition.h"

namespace hb {

using CapacityPtr = std::shared_ptr<padding::Capacity>;

// The capacity for each of a partition's declared `sets`. It is null where there are no buckets, and, with a warning,
// where no smaller size can be padded.
std::vector<CapacityPtr> DeclareCapacities(const Subgraph& subgraph, const std::vector<InputSpecs>& sets,
                                           const std::map<std::string, Ints>& buckets, Dialect dialect,
                                           Diagnostics& diagnostics);
// Null for null.
FitFunction FitOf(const CapacityPtr& capacity);

// For SavedPartition::padding. Empty if all are null.
std::string SaveCapacities(const Subgraph& subgraph, Dialect dialect, std::vector<CapacityPtr> capacities);

// A partition of a context model, as far as padding goes.
struct LoadedCapacities {
  std::vector<FitFunction> fits;  // for each program; null if it is not for a capacity
  std::vector<bool> specialized;  // as NewShapes has it
};
// Throws InvalidBinary.
LoadedCapacities LoadCapacities(const Subgraph& subgraph, const SavedPartition& saved);

}  // namespace hb
