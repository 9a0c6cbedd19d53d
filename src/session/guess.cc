#include "session/guess.h"

#include <algorithm>

#include "partition/support.h"

namespace hb {
namespace {

// The size of the first image decides for good whether such a filter is packed for Winograd's method.
bool IsPackedBySize(Value node) {
  if (!node.is(Op::kConv) && !node.is(Op::kTransposeConv)) return false;
  const Value filter = node.input(1);
  return filter.dim(0) == 3 && filter.dim(1) == 3 && filter.dim(2) > 1;
}

}  // namespace

std::optional<Guess> GuessSizes(const Subgraph& subgraph) {
  constexpr uint64_t kFewWeights = uint64_t{1} << 20;
  const uint64_t weight_bytes = onnx::WeightBytes(*subgraph.model);
  if (weight_bytes < kFewWeights) return std::nullopt;
  const std::shared_ptr<Graph> graph = ImportAtPlaceholders(*subgraph.model, Dialect::kOwnCpu);
  const Values nodes = graph->Order();
  if (std::ranges::any_of(nodes, IsPackedBySize)) return std::nullopt;

  Guess guess{{.name = subgraph.name + " at guessed sizes", .padded_graph = CopierOf(graph)}};
  uint64_t constant_bytes = 0;
  for (const Value node : nodes) {
    if (node.is_constant()) constant_bytes += node.type().bytes();
    if (!node.is(Op::kInput)) continue;
    const auto index = static_cast<size_t>(node.attrs().Int(AttrKey::kIndex));
    guess.inputs.resize(std::max(guess.inputs.size(), index + 1));
    guess.inputs[index] = {node.type()};
  }
  // A constant that follows from the sizes, such as a mask, may be far larger than at any real shape. The margin is for
  // a weight that two layers share.
  if (constant_bytes > 3 * weight_bytes) return std::nullopt;
  guess.subgraph.input_names.resize(guess.inputs.size(), "input");
  guess.subgraph.output_names.resize(graph->outputs.size(), "output");
  return guess;
}

}  // namespace hb
