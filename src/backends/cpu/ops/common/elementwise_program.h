// An interpreter for fused elementwise nodes. It runs all of them on one small piece of the tensors before it goes on
// to the next, so intermediate values stay in the first-level cache. Those are always floats.
#pragma once

#include "backends/cpu/plan/strided_loop.h"

namespace hb::cpu {

inline constexpr size_t kMaxProgramNodes = 16, kMaxProgramInputs = kMaxOperands - 1;

// Whether a program can hold `node`. It must be elementwise on fp32, bool or per-tensor quantized values, or be a Cast
// to or from fp32.
bool IsFusibleElementwise(Value node);
// Whether a program can hold `node` as other than its last node. A Cast to fp16 rounds only when it is stored.
bool IsFusibleIntermediate(Value node);

class ElementwiseProgram {
 public:
  ElementwiseProgram() = default;
  // `nodes` must be in execution order, and the last is the result. The values that they read from outside are appended
  // to `inputs`, unless they are in it already. Run takes its inputs in that order.
  ElementwiseProgram(std::span<const Value> nodes, Values& inputs);

  bool empty() const { return instructions_.empty(); }
  int64_t cost() const { return std::ssize(instructions_); }
  // Runs the program on one block. The inputs may have any strides. The output must have a column stride of 1, and may
  // be one of the inputs.
  void Run(const FloatKernels& kernels, const Block* inputs, const Block& output, int64_t rows, int64_t columns) const;

 private:
  struct Instruction {
    ElementwiseFormula formula;
    uint8_t operands[3];  // indices of slots: the inputs come first, then the result of each instruction
    uint8_t temporary;
  };

  void RunPiece(const FloatKernels& kernels, const Block* inputs, const Block& output, int64_t rows,
                int64_t columns) const;

  std::vector<Instruction> instructions_;
  std::array<ElementFormat, kMaxProgramInputs> input_formats_;
  size_t input_count_ = 0;
  ElementFormat output_format_;
};

}  // namespace hb::cpu
