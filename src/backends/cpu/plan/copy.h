#pragma once

#include "backends/cpu/plan/builder.h"

namespace hb::cpu {

// Adds a step that copies between any two views, unless they are the same. `source` may broadcast.
void AddCopy(PlanBuilder& builder, const View& source, const View& target);

// Copies `source` into the larger `target` at `corner`, and the element at `fill` everywhere around it.
void AddPaddedCopy(PlanBuilder& builder, const View& source, View target, const Ints& corner, Ref fill);

void CopyBlock(const FloatKernels& kernels, int64_t element_size, const Block& source, const Block& target,
               int64_t rows, int64_t columns);

}  // namespace hb::cpu
