// Copying ONNX Runtime's graph into a model of our own.
#pragma once

#include "onnx/model.h"
#include "ort/api.h"

namespace hb::ort {

// The lists of ONNX Runtime's graph. An optional input or output that is left out is null.
std::vector<const OrtNode*> NodesOf(const OrtGraph* graph);
std::vector<const OrtValueInfo*> InputsOf(const OrtNode* node);
std::vector<const OrtValueInfo*> OutputsOf(const OrtNode* node);
std::string NameOf(const OrtValueInfo* value);

// Copies `graph`, with its nodes in the order of NodesOf. Large constants are borrowed, and can be read only while
// `graph` lives. With `fused`, the model's inputs and outputs are in that node's order, unless the graph is one
// EPContext node, whose own order is kept.
onnx::Model Snapshot(const OrtGraph* graph, const OrtNode* fused = nullptr);

}  // namespace hb::ort
