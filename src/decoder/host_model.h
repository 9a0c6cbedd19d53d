// The host's half of a decoder, as a model of its own. It is imported for each step, so it must be small: exporters
// repeat the same arithmetic on shapes in every layer, and here that is done once.
#pragma once

#include "decoder/dependence.h"

namespace hb::decoder {

struct HostModel {
  // It has the decoder's values, and then the stand-ins. For each kind of fused node among the layers, it has a twin
  // whose first operand is a stand-in.
  onnx::Model model;
  std::vector<OpenType> stand_ins;
  // For each of the decoder's values, the equal one that `model` gives. A fused node's output leads to its twin's.
  std::vector<int> same_as;
};

// Throws Unsupported.
HostModel MakeHostModel(const onnx::Model& model, const Samples& samples, const Dependences& dependences);

// Keeps only what the values `wanted` need. Its constants are then held in memory, since each step reads them.
void Prune(onnx::Model& host, const std::vector<int>& wanted);

}  // namespace hb::decoder
