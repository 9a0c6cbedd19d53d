// Identifying a model by its contents, from one process to the next.
#pragma once

#include "onnx/model.h"

namespace hb::onnx {

// It covers the nodes, their attributes and the weights, and reads each weight once.
Digest DigestOf(const Model& model);

}  // namespace hb::onnx
