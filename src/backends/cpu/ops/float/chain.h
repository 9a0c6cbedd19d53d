// Fuses a depthwise convolution or a pooling with the dense layer before it, the pointwise layer after it, or both. The
// feature maps between such layers, as in MobileNet, are too large for the cache. So the chain runs line by line, and a
// thread keeps only the few lines that are under the window.
#pragma once

#include "backends/cpu/ops/float/epilogue.h"

namespace hb::cpu {

// Takes the chain whose last layer is `last`. Declines if there is none, or if its feature maps fit the cache anyway.
Emit SelectChain(const EpilogueMatch& last, Selection& selection);

}  // namespace hb::cpu
