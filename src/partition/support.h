// Which nodes we can take. There is no list of rules to keep in step with the compiler: the check is a dry run of
// import, lowering and the backend's own validation, so a refusal's text is that of the step that would have failed.
#pragma once

#include "device/target.h"
#include "partition/sizes.h"
#include "program/program.h"

namespace hb {

// For each node of the main body, why it stays with ONNX Runtime; null if we take it.
using Refusals = std::vector<std::optional<Refusal>>;
inline bool IsRefusedAs(const std::optional<Refusal>& refusal, RefusalKind kind) {
  return refusal && refusal->kind == kind;
}
inline bool HasAssignedNodes(const Refusals& refusals) {
  return std::ranges::any_of(refusals,
                             [](const auto& refusal) { return IsRefusedAs(refusal, RefusalKind::kAlreadyAssigned); });
}

struct Support {
  Refusals refusals;
  std::vector<int> steered;  // the nodes that we take only by compiling in the value of a setting; see steering.h
};

// `known` with the refusals of any of `targets` added. Dimensions that `sizes` leaves open get placeholder sizes. A
// node that no placeholder fits is judged by its operator and types, and by whether the inputs that must be constant
// follow from shapes.
Support CheckSupport(const onnx::Model& model, const Sizes& sizes, std::span<const Target> targets,
                     const PartitionSettings& settings, Refusals known);

// For each value, whether it follows from constants and shapes alone, through nodes that we take or could. The inputs
// `sizes` are known to.
std::vector<bool> FollowsFromShapes(const onnx::Model& model, const Refusals& refusals,
                                    const std::vector<int>& sizes = {});

// A partition may need a size that another one computed, as a constant. So a value that follows from shapes, and has at
// most this many elements, is compiled into the partitions that read it.
inline constexpr int64_t kMaxSpecializedElements = 128;

// The types of the values `ids` at these sizes, and the bytes of those that are compiled in. Null where that depends on
// the data.
std::vector<std::optional<InputSpec>> InferAt(const onnx::Model& model, const Sizes& sizes, Dialect dialect,
                                              const Refusals& refusals, const std::vector<int>& ids);

// For each node, its work in one run at these sizes, with placeholders for the open ones. It is none for a node that
// cannot be imported.
std::vector<Work> WorkOfNodes(const onnx::Model& model, const Sizes& sizes, const Refusals& refusals);

// The model with placeholders for its open sizes. Where they do not fit a node, its operands become outputs of the
// graph, and its results become inputs.
std::shared_ptr<Graph> ImportAtPlaceholders(const onnx::Model& model, Dialect dialect);

// The node's inputs and the outer values that its bodies read, without the optional inputs that were left out.
std::vector<int> OperandsOf(const onnx::Node& node);

// Those of the operands whose elements it reads, and not only their shapes or types.
std::vector<int> ValueOperandsOf(const onnx::Node& node);

}  // namespace hb
