// The range of half floats, which a rewrite must not take a weight out of.
#pragma once

#include "ir/graph.h"

namespace hb {

inline constexpr double kMaxFp16 = 65504;
// Below this one, half floats lose a bit of precision with each halving, down to the smallest.
inline constexpr double kMinNormalFp16 = 0x1p-14, kMinFp16 = 0x1p-24;

// The largest size of a value at each index of `axis`.
std::vector<double> PeaksAlong(Value constant, int axis);
bool OverflowsFp16(Value constant);
// Whether half floats hold a channel of weights as well after its largest has gone from `before` to `after`.
bool StaysInFp16Range(double before, double after);
// The same for every channel along `axis`. There is one factor for all of them, or one for each.
bool ScalesWithinFp16Range(Value weights, int axis, const std::vector<double>& factors);

}  // namespace hb
