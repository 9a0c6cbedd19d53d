// Which nodes we can take. The check is a dry run of import, lowering and the backend's own validation.
#pragma once

#include "device/target.h"
#include "partition/sizes.h"
#include "program/program.h"

namespace hb {

struct Setup;

// For each node of the main body, why it stays with ONNX Runtime; empty if we take it.
using Refusals = std::vector<std::string>;

// Adds to `refusals`. `declared` may be empty: unknown dimensions then get stand-ins, and a node that those do not fit
// is judged by its operator and its types alone.
void CheckSupport(const onnx::Model& model, const std::vector<Sizes>& declared, Setup& setup, Refusals& refusals);

// For each value, whether it follows from constants and shapes alone.
std::vector<bool> FollowsFromShapes(const onnx::Model& model, const Refusals& refusals);

// A value of this size that follows from shapes is compiled into the partitions that read it.
inline constexpr int64_t kMaxSpecializedElements = 128;

// What the values `ids` are at these sizes. Null where that depends on the data.
std::vector<std::optional<InputSpec>> InferAt(const onnx::Model& model, const Sizes& sizes, onnx::Dialect dialect,
                                              const Refusals& refusals, const std::vector<int>& ids);

// The node's inputs and captures, without those that were left out.
std::vector<int> OperandsOf(const onnx::Node& node);

}  // namespace hb
