// Copying ONNX Runtime's graph into a model of our own.
#pragma once

#include "onnx/model.h"
#include "ort/api.h"

namespace hb::ort {

std::vector<const OrtNode*> NodesOf(const OrtGraph* graph);
std::vector<const OrtValueInfo*> InputsOf(const OrtNode* node);
std::vector<const OrtValueInfo*> OutputsOf(const OrtNode* node);
std::string NameOf(const OrtValueInfo* value);

// Its nodes are in the order of NodesOf. Large constants are borrowed, and can be read only while `graph` lives. With
// `fused`, the inputs and outputs are in that node's order; those of an EPContext node keep the node's own.
onnx::Model Snapshot(const OrtGraph* graph, const OrtNode* fused = nullptr);

}  // namespace hb::ort
