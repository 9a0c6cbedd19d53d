// The range of fp16, and checks that a rewrite keeps weights within it. The NPU and the GPU may hold float32 weights as
// fp16, so a factor that is folded into them can make them overflow or lose precision.
#pragma once

#include "ir/graph.h"

namespace hb {

inline constexpr double kMaxFp16 = 65504;
// Below the smallest normal number, fp16 loses one bit of precision with each halving, down to kMinFp16.
inline constexpr double kMinNormalFp16 = 0x1p-14, kMinFp16 = 0x1p-24;

// The largest magnitude among the elements at each index of `axis`.
std::vector<double> PeaksAlong(Value constant, int axis);
// Whether any element's magnitude is above kMaxFp16.
bool OverflowsFp16(Value constant);
// Whether fp16 holds a channel of weights as well as it did, once its largest magnitude has changed from `before` to
// `after`. A channel that grows must not overflow, and one that shrinks must not end up subnormal unless it is dead.
bool StaysInFp16Range(double before, double after);
// Whether StaysInFp16Range holds for every channel along `axis` when the weights are multiplied by `factors`. There is
// one factor for all channels, or one for each.
bool ScalesWithinFp16Range(Value weights, int axis, const std::vector<double>& factors);

}  // namespace hb
