// Ways of making a CPU run err as an NPU does, to see what that does to the outputs.
#pragma once

#include <random>

#include "passes/placement/sides.h"
#include "verify/stepper.h"

namespace hb {

// Whether a small change of the node's operands can change its result by a whole step.
bool HasTies(Value node);

// The vectors are by node id. They and `random` must outlive the hooks.
//
// Every float is a little off, at random.
StepHooks RandomRounding(const std::vector<ValueRange>& ranges, std::minstd_rand& random);
// Quantized results are a level off, and the operands of a node with ties are a little off, for that node alone. Floats
// flow on undisturbed, so that a formula that magnifies their rounding gains no excuse from this.
StepHooks RandomTies(const std::vector<ValueRange>& ranges, const std::vector<int>& depths, std::minstd_rand& random);
// The nodes that `is_in_fp16` names read and write float16, which saturates.
StepHooks RoundingToFp16(const std::vector<bool>& is_in_fp16);

}  // namespace hb
