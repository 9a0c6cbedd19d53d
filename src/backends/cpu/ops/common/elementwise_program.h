// Elementwise nodes, run together on pieces that stay in the first-level cache. All values are floats in between.
#pragma once

#include "backends/cpu/plan/strided_loop.h"

namespace hb::cpu {

inline constexpr size_t kMaxProgramNodes = 16, kMaxProgramInputs = kMaxOperands - 1;

// Whether a program can hold the node: elementwise, on fp32, bool or per-tensor quantised values, or a Cast to or from
// fp32.
bool IsFusibleElementwise(Value node);
// Whether it can be other than the last node.
bool IsFusibleIntermediate(Value node);

class ElementwiseProgram {
 public:
  ElementwiseProgram() = default;
  // `nodes` are in order, and the last is the result. `inputs` gains the values that they read from outside, after any
  // that it holds already.
  ElementwiseProgram(std::span<const Value> nodes, Values& inputs);

  bool empty() const { return instructions_.empty(); }
  int64_t cost() const { return std::ssize(instructions_); }
  // Inputs may have any strides; the output's columns are contiguous. It may be one of the inputs.
  void Run(const FloatKernels& kernels, const Block* inputs, const Block& output, int64_t rows, int64_t columns) const;

 private:
  struct Instruction {
    ElementwiseFormula formula;
    float alpha;
    uint8_t operands[3];  // inputs first, then the results of instructions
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
