// Keeping a quantized graph in integers, on a chip whose NPU has no floats. What stays in float is refused afterwards.
#pragma once

#include "ir/rewrite.h"

namespace hb {

// Quantizes the floats that folding Quantize and Dequantize nodes leaves: those inside an operator that is composed of
// several primitives, those that are only moved or compared, and those that the model's quantizer skipped. See
// keep_integers.cc.
Rewrites KeepIntegers();
// The part of that which ranks and compares levels in place of dequantized values. It is cheaper on any NPU.
Rewrites CompareAsLevels();

// The workarounds that only such a chip gets. See integer_chips.cc.
Rewrites AvoidFaultsWithoutFloats();

// The rules that legalize a graph for such a chip: its own workarounds, the general ones, and `legalize`. Where one
// would run a quantized node in float, the node gets another quantized form, if there is one. The rules remember node
// ids, so call this again for each graph.
Rewrites WithoutFloats(Rewrites workarounds, const Rewrite& legalize);

}  // namespace hb
