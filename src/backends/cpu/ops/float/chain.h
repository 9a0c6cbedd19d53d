// A depthwise convolution or a pooling, with the dense layer before it and the pointwise one after it, line by line.
// The large maps between them never exist: a thread keeps only the few lines under the window.
#pragma once

#include "backends/cpu/ops/float/epilogue.h"

namespace hb::cpu {

// `last` ends the chain. Returns null if there is none, or if its maps fit the cache anyway.
Emit SelectChain(const EpilogueMatch& last, Selection& selection);

}  // namespace hb::cpu
