// Writes a Model as an ONNX file again, so that ONNX Runtime's CPU provider can run a partition that we took but turn
// out to be unable to run.
#pragma once

#include "onnx/model.h"

namespace hb::onnx {

// The name that a value has in the file. The model's own names may repeat from one body to another.
std::string WrittenName(int id);
// A serialized ModelProto, weights included. Its inputs take any shape. Throws Unsupported beyond protobuf's 2 GB.
std::string WriteModel(const Model& model);

}  // namespace hb::onnx
