// Recognizes attention in a graph. The IR has no attention primitive, so it arrives as two MatMuls around a softmax,
// with scales, masks and transposes between them. A backend that finds it can run it without storing the scores.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace hb::backend {

// The keys or the values, as they are before any node that only scales them or repeats their heads.
struct AttentionOperand {
  Value source;
  bool transposed = false;  // whether the last two axes are [features, positions]
  // How many heads of the queries share one head of this operand. If it is above 1, `source` has the shape [..., heads,
  // 1, rows, columns], and query head h reads head h / repeats.
  int64_t repeats = 1;
};

// The parts of: result = post_softmax(softmax(pre_softmax(scale * queries x keys))) x values. Leading axes broadcast.
struct Attention {
  Value queries;
  AttentionOperand keys, values;
  double scale = 1;
  Value scores;         // the node whose value is scale * queries x keys
  Values pre_softmax;   // elementwise nodes from `scores` to the softmax, in order; each reads the one before
  Value softmax;        // along the last axis; a kWindowSoftmax for a backend that takes those
  Values post_softmax;  // the same from the softmax to the second MatMul
  Values absorbed;      // every node of the match but the second MatMul; nothing outside the match reads them
  // Whether the match includes PyTorch's NaN guard, so that weights that are NaN count as zero. `post_softmax` is then
  // empty.
  bool zeroes_nan = false;
};

// PyTorch follows the softmax with Select(IsNan(softmax), 0, softmax), for queries whose keys are all masked. This says
// whether the backend's kernel can do the work of that guard.
enum class NanGuard { kUnsupported, kSupported };

// Matches the attention whose second MatMul is `result`, or returns null. Node::uses must be exact. `can_fuse` says
// which elementwise nodes the backend can run between the MatMuls. Quantized nodes do not match, but explicit Quantize
// and Dequantize nodes do.
std::optional<Attention> MatchAttention(Value result, const std::function<bool(Value)>& can_fuse, NanGuard nan_guard);

}  // namespace hb::backend
