// Recognising attention over a cache among a decoder's primitives, however the exporter has spelt it.
#pragma once

#include "decoder/layers.h"

namespace hb::decoder {

struct Attention {
  Value result;          // [..., tokens, features], with sequences and heads in front
  Value queries;         // the same
  int32_t keys, values;  // the caches
  double scale, softcap;
  Mask mask;        // its `cache` is that of the keys
  Origins origins;  // of all its nodes
};

// A product with a cache that has another form is not found, and so leaves that cache in the graph.
std::vector<Attention> FindAttentions(const Layers& layers, int64_t batch);

}  // namespace hb::decoder
