// Writing a model as bytes and reading it back, with or without each of its constants.
#pragma once

#include <vector>

#include "base/bytes.h"
#include "onnx/model.h"

namespace hb::onnx {

// The nodes alone, with their attributes and bodies.
void PutBody(ByteWriter& out, const Body& body);
// `is_kept` tells for each value whether its constant's bytes are written.
void Put(ByteWriter& out, const Model& model, const std::vector<bool>& is_kept);
// Throws InvalidBinary unless what it reads is well formed. Reading a constant that was not kept throws Unsupported.
Model GetModel(ByteReader& in);

}  // namespace hb::onnx
