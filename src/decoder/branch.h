// A merged decoder holds two graphs as the branches of an If, and an input chooses between them.
#pragma once

#include "onnx/model.h"

namespace hb::decoder {

// The place of the first input that is the condition of an If; null if there is none.
std::optional<size_t> FindSwitch(const onnx::Model& model);

// The model with each If on its switch replaced by the branch for `is_on`, and without the Identity and Cast nodes that
// change nothing.
onnx::Model Flatten(const onnx::Model& model, bool is_on);

}  // namespace hb::decoder
