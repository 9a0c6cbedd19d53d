// Building the graph of a decoder's layers for a number of tokens and a capacity, with each attention in the form that
// suits where the caches are read from. It is compiled, cached and checked like any other subgraph.
#pragma once

#include "compile/subgraph.h"
#include "decoder/ports.h"
#include "decoder/recognition.h"

namespace hb::decoder {

struct LayerGraph {
  Subgraph subgraph;
  InputSpecs inputs;
};

// `name` is that of the decoder's partition. Throws Unsupported or InvalidArgument.
LayerGraph BuildLayerGraph(const Decoder& decoder, const GraphKey& key, const std::string& name, Dialect dialect);

// The same, with only the names and types, for a graph that is compiled already.
LayerGraph DescribeLayerGraph(const Form& form, const GraphKey& key, const std::string& name);

}  // namespace hb::decoder
