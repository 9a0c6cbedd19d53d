// Reading EPContext nodes, each of which stands for a graph that was compiled ahead of time.
#pragma once

#include "onnx/model.h"

namespace hb::onnx {

// Whether the node is an EPContext node for QNN, written by us or by Qualcomm's tools.
bool IsQnnContextNode(const Node& node);
// The backend_type that the model's EPContext nodes were made for; empty if it has none.
std::string_view BackendOfContexts(const Model& model);

// These read one attribute. If the node lacks it, they return an empty text or `fallback`.
std::string_view TextAttribute(const Node& node, std::string_view name);
int64_t IntAttribute(const Node& node, std::string_view name, int64_t fallback);

}  // namespace hb::onnx
