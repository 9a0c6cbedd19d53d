// Finds attention among the primitives that spell it.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace hb::backend {

// Keys or values, before whatever only scales them or repeats their heads.
struct AttentionOperand {
  Value source;
  bool transposed = false;  // the last two axes are [features, positions]
  // Above 1, the source is [..., heads, 1, rows, columns], and head h of the product reads head h / repeats.
  int64_t repeats = 1;
};

// result = weighting(softmax(scoring(scale * queries x keys))) x values. Leading axes broadcast.
struct Attention {
  Value queries;
  AttentionOperand keys, values;
  double scale = 1;
  Value scores;         // the node whose value is scale * queries x keys
  Values pre_softmax;   // elementwise nodes from `product` to the softmax, in order; each uses the one before
  Value softmax;        // along the last axis; a kWindowSoftmax for a backend that takes those
  Values post_softmax;  // the same, from the softmax to `result`
  Values absorbed;      // every node whose work this does, `result` apart. Nothing else uses them.
  // Weights that are NaN count as zero. PyTorch adds this for queries whose keys are all masked.
  bool zeroes_nan = false;
};

// PyTorch follows the softmax with Select(IsNan(softmax), 0, softmax), for queries whose keys are all masked. This says
// whether the backend's kernel can do the work of that guard.
enum class NanGuard { kUnsupported, kSupported };

// `result` is the second MatMul. Node::uses must be exact. `can_fuse` says which elementwise nodes the backend can run
// between the products. Quantised nodes do not match; explicit Quantize and Dequantize nodes do.
// Attention::zeroes_nan is set only for a backend that `can_zero_nan`, and then `weighting` is empty.
std::optional<Attention> MatchAttention(Value result, const std::function<bool(Value)>& can_fuse, NanGuard nan_guard);

}  // namespace hb::backend
