// Formulas that both importers and passes build.
#pragma once

#include "ir/graph.h"

namespace hb {

// log(sum(exp(x))) over `axes`, which are kept. Nothing inside it overflows fp16.
Value LogSumExp(Value x, const Ints& axes);

}  // namespace hb
