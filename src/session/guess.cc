#include "session/guess.h"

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
  // Planning computes the constants that follow from the sizes, such as masks, and those that they were folded from.
  // They may be far larger than at any real shape. The margin is for weights that are widened.
  const auto is_huge = [&](Value node) { return node.is_constant() && node.type().bytes() > 4 * weight_bytes; };
  if (AnyNode(*graph, is_huge) || AnyNode(*graph, IsPackedBySize)) return std::nullopt;

  Guess guess{{.name = subgraph.name + " at guessed sizes", .padded_graph = CopierOf(graph)}};
  for (const Value input : graph->Inputs()) {
    guess.inputs.resize(input.attrs().Int(AttrKey::kIndex) + 1);
    guess.inputs.back() = {input.type()};
  }
  guess.subgraph.input_names.resize(guess.inputs.size(), "input");
  guess.subgraph.output_names.resize(graph->outputs.size(), "output");
  return guess;
}

}  // namespace hb
