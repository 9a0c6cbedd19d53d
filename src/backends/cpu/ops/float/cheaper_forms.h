// Other spellings of fp32 nodes, for which our kernels are faster. prepare.cc applies them.
#pragma once

#include "ir/graph.h"

namespace hb::cpu {

bool HasCheaperForm(Value node);
// `node` must have a cheaper form. Returns an equivalent value.
Value CheaperFormOf(Value node);

}  // namespace hb::cpu
