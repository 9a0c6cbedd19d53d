// A Model as an ONNX file again, so that ONNX Runtime can run what we turn out to be unable to.
#pragma once

#include "onnx/model.h"

namespace hb::onnx {

// The name that a value has in the file. The model's own names may repeat from one body to another.
std::string WrittenName(int id);
// A serialized ModelProto, weights included. Its inputs take any shape. Throws Unsupported beyond protobuf's 2 GB.
std::string WriteModel(const Model& model);

}  // namespace hb::onnx
