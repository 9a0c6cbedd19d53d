// A rewrite that both backends need, because their softmax kernels work along the last axis only.
#pragma once

#include "ir/graph.h"

namespace hb::backend {

// Rewrites a Softmax or a LogSoftmax as the same operator along the last axis, between two transposes. Returns null if
// the node is along the last axis already.
Value SoftmaxOnLastAxis(Value softmax);

}  // namespace hb::backend
