// Keeping each context within a limit on its weights. A graph that passes it is cut into stages, and the stages of all
// graphs are dealt out to contexts, called shards, each of which is compiled and cached by itself.
#pragma once

#include <span>

#include "compile/lowered_graph.h"
#include "compile/request.h"

namespace hb {

// The places at which to cut the nodes [begin, end), in order, so that each part is within the graph's
// `most_weight_bytes`. A node that passes it alone gets a part with no other weights.
std::vector<size_t> CutsForWeights(const LoweredGraph& lowered, size_t begin, size_t end);

struct Shard {
  std::vector<size_t> graphs;  // indices, in order
  uint64_t weight_bytes = 0;   // over the limit only if it has one graph with weights
};

// There is one shard if `most_weight_bytes` is zero, and none if there is no graph. With `share_weights`, the graphs of
// a shard hold equal weights once, and so are put together.
std::vector<Shard> DealIntoShards(std::span<const StageGraph* const> graphs, uint64_t most_weight_bytes,
                                  bool share_weights);

}  // namespace hb
