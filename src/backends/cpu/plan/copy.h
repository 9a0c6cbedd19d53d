// Copies between strided views. The builder uses them when a tensor does not have the layout that a step needs.
#pragma once

#include "backends/cpu/plan/builder.h"

namespace hb::cpu {

// Adds a step that copies between any two views, unless they are the same memory. `source` may broadcast.
void AddCopy(PlanBuilder& builder, const View& source, const View& target);

// Adds steps that copy `source` into the larger `target` at `corner`, and fill the rest with the element at `fill`.
void AddPaddedCopy(PlanBuilder& builder, const View& source, View target, const Ints& corner, Ref fill);

// Copies one block at once, on the calling thread. The strides may be anything.
void CopyBlock(const FloatKernels& kernels, int64_t element_size, const Block& source, const Block& target,
               int64_t rows, int64_t columns);

}  // namespace hb::cpu
