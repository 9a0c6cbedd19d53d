// What each value of a decoder depends on, which decides whether the host or the layers compute it.
#pragma once

#include "decoder/samples.h"

namespace hb::decoder {

// A set of these flags. A constant has none.
using Dependence = unsigned;
inline constexpr Dependence kOnBatch = 1, kOnTokenCount = 2, kOnCacheLength = 4, kOnData = 8;
// It comes after a product with weights, or from the rows of a cache.
inline constexpr Dependence kOnLayers = 16;

struct Dependences {
  std::vector<Dependence> of_values, of_nodes;

  bool IsLayer(size_t node) const { return of_nodes[node] & kOnLayers; }
};

// A part of a shape depends only on the lengths that its own axes follow.
Dependences FindDependences(const onnx::Model& model, const FoundCaches& caches, const Samples& samples);

}  // namespace hb::decoder
