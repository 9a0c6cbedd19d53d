// From an imported graph to one that a backend takes.
#pragma once

#include <functional>
#include <optional>

#include "base/refusal.h"
#include "ir/rewrite.h"

namespace hb {

// What a backend needs of a graph. The defaults describe our own, which take every primitive.
struct Capabilities {
  int max_rank = kMaxRank;
  bool takes_scalars = true;
  bool takes_every_integer = true;  // else int32 alone, with int64 only as a graph input or output
  bool takes_every_primitive = true;
  bool computes_in_fp16 = false;       // floats have the range and precision of fp16
  bool narrows_floats = false;         // float32 is to be computed as float16, which the backend does not do by itself
  bool has_float_activations = false;  // only the weights of products stay quantised
  bool takes_block_weights = false;    // a BlockMatMul may pass as a product of matrices with no bias
  bool has_htp_faults = false;
  bool prefers_npu_layouts = false;
};

// The proportions of the image that a sequence of tokens is folded to.
enum class TokenGrid : uint8_t { kUsual, kWide, kTall };

struct PassContext {
  Capabilities capabilities;
  // The backend's reason for refusing a node, if it does. Unused when it takes every primitive.
  std::function<std::optional<Refusal>(Value node)> validate;
  // Hears of each node that no remedy helps. The node stays in the graph.
  std::function<void(Value node, const Refusal& refusal)> refuse;
  // Hears of each loss of precision that the model did not ask for.
  std::function<void(const std::string& text)> warn;
  // Sees the optional rewrites.
  RewriteFilter filter;
  TokenGrid token_grid = TokenGrid::kUsual;
};

// Inputs and outputs keep their order and their element counts. Their element types and ranks may change.
void Lower(Graph& graph, const PassContext& context);

// The names of the optional rewrites.
std::vector<std::string_view> RewriteNames();
// Those of them that need Capabilities::prefers_npu_layouts.
const std::vector<std::string_view>& NpuRewriteNames();

}  // namespace hb
