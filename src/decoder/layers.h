// Importing the layers of a decoder alone, at any number of tokens. What the host works out enters as inputs.
#pragma once

#include "decoder/host_model.h"

namespace hb::decoder {

// What is known of a model that is taken for a decoder.
struct Analysis {
  std::shared_ptr<const onnx::Model> model;
  FoundCaches caches;
  Samples samples;
  Dependences dependences;
  std::vector<int> same_as;  // as HostModel has it
};

// The layers with their attentions as the model spells them, at a sample's length of the caches.
struct Layers {
  // Its outputs are those of the model that the layers give, and then the new rows of each cache that grows.
  std::unique_ptr<Graph> graph;
  // Input i is all the rows of cache i, the new ones included. Then come the caches as the caller passes them, and then
  // these.
  std::vector<HostResult> from_host;
  size_t cache_count;
  // For each node of the model, what the sizes that are compiled into it depend on.
  std::vector<Dependence> steering;

  // The cache whose rows an input holds, or the host's result that it is. Null for any other node.
  std::optional<int32_t> CacheOf(Value node) const;
  HostResult HostResultOf(Value node) const;
  // Whether sizes that depend on `dependence` are compiled into the node.
  bool IsSteered(Value node, Dependence dependence) const;
};

// Throws Unsupported or InvalidArgument.
Layers ImportLayers(const Analysis& analysis, const Lengths& lengths, Dialect dialect);

// Whether the model's output at `place` is one of the graph's.
bool LayersGive(const Analysis& analysis, size_t place);

}  // namespace hb::decoder
