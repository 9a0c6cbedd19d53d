// Lowering: the passes that turn an imported graph into one that a backend takes, and runs quickly.
#pragma once

#include "passes/capabilities.h"

namespace hb {

// Runs, in order, the passes that the backend's capabilities call for. Inputs and outputs keep their order and their
// element counts, but their element types and ranks may change. Throws Unsupported for a constant that the backend's
// types cannot hold.
void Lower(Graph& graph, const PassContext& context);
// The two halves of Lower. A prepared graph has the nodes that the backend will compute, fused and quantized, but still
// has the model's types and none of the backend's workarounds.
void PrepareGraph(Graph& graph, const PassContext& context);
void FinishGraph(Graph& graph, const PassContext& context);

// The names of the passes, in their order.
std::vector<std::string_view> PassNames();
// The names of the optional rewrites, which the option disable_rewrites takes.
std::vector<std::string_view> RewriteNames();
// The names of the optional rewrites that run only with Capabilities::prefers_npu_layouts.
const std::vector<std::string_view>& NpuRewriteNames();

}  // namespace hb
