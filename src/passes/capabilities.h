// What a pass may know of the backend that it works for.
#pragma once

#include <functional>
#include <optional>

#include "base/refusal.h"
#include "ir/rewrite.h"

namespace hb {

// What a backend needs of a graph. The defaults describe our CPU backend, which takes every primitive at every type and
// rank.
struct Capabilities {
  int max_rank = kMaxRank;
  bool takes_scalars = true;
  bool takes_every_integer = true;     // else int32 alone, with int64 only as a graph input or output
  bool takes_every_primitive = true;   // else each node is validated, and replaced if it is refused
  bool has_floats = true;              // else floats can only be converted, to and from quantized values and integers
  bool computes_in_fp16 = false;       // floats have the range and precision of fp16
  bool narrows_floats = false;         // float32 is to be computed as float16, which the backend does not do by itself
  bool has_float_activations = false;  // only the weights of convolutions and matmuls stay quantized
  bool takes_block_weights = false;    // it may take a BlockMatMul whose input has rank 2, with no bias
  bool rounds_activations = false;     // a BlockMatMul keeps the model's permission to round its input
  bool has_htp_faults = false;         // the workarounds of htp/workarounds apply
  bool prefers_npu_layouts = false;    // the rewrites of htp/optimize apply
};

// The NPU is fastest on images, so a sequence of tokens is laid out as one. This chooses that image's proportions.
enum class TokenGrid : uint8_t { kUsual, kWide, kTall };

// What the passes of one lowering share.
struct PassContext {
  Capabilities capabilities;
  // Returns the backend's reason for refusing a node, or null if it takes the node. Unused for a backend that takes
  // every primitive.
  std::function<std::optional<Refusal>(Value node)> validate;
  // Called for each node that the backend refuses and that has no replacement. The node stays in the graph.
  std::function<void(Value node, const Refusal& refusal)> refuse;
  // Called for each loss of precision that the model did not ask for.
  std::function<void(const std::string& text)> warn;
  // Called before each optional rewrite is kept; false drops it. May be null.
  RewriteFilter filter;
  TokenGrid token_grid = TokenGrid::kUsual;
  // Called with the graph after each pass that runs. May be null.
  std::function<void(std::string_view pass, const Graph& graph)> after_pass;
};

}  // namespace hb
