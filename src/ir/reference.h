// The reference kernels: simple, untuned evaluation of the primitives. They fold constants, are the oracle for the
// tuned kernels, and run the operators and types that are too rare to tune.
#pragma once

#include <span>

#include "ir/op.h"

namespace hb {

// Computes `call`, whose operator must have a reference kernel. Quantized operands count as their dequantized values.
// Throws InvalidArgument for an index out of range and for an integer division by zero.
void Evaluate(const Call& call, std::span<const void* const> inputs, void* output);

// The index, within an axis of `size`, of the element that padding by `scheme` repeats at `index`.
int64_t PaddedSource(int64_t index, int64_t size, PadScheme scheme);

// The `reference` column of the operator table. Most of these ignore quantization, so call them through Evaluate.
namespace reference {

using Inputs = std::span<const void* const>;

void Elementwise(const Call& call, Inputs in, void* out);
void Convert(const Call& call, Inputs in, void* out);
void Reshape(const Call& call, Inputs in, void* out);
void Transpose(const Call& call, Inputs in, void* out);
void Slice(const Call& call, Inputs in, void* out);
void Concat(const Call& call, Inputs in, void* out);
void Tile(const Call& call, Inputs in, void* out);
void Pad(const Call& call, Inputs in, void* out);
void Gather(const Call& call, Inputs in, void* out);
void GatherElements(const Call& call, Inputs in, void* out);
void GatherNd(const Call& call, Inputs in, void* out);
void ScatterElements(const Call& call, Inputs in, void* out);
void ScatterNd(const Call& call, Inputs in, void* out);
void Reduce(const Call& call, Inputs in, void* out);
void ArgExtreme(const Call& call, Inputs in, void* out);
void CumSum(const Call& call, Inputs in, void* out);
void TopK(const Call& call, Inputs in, void* out);
void Softmax(const Call& call, Inputs in, void* out);
void Norm(const Call& call, Inputs in, void* out);
void Conv(const Call& call, Inputs in, void* out);
void Pool(const Call& call, Inputs in, void* out);
void GridSample(const Call& call, Inputs in, void* out);
void MatMul(const Call& call, Inputs in, void* out);
void Loop(const Call& call, Inputs in, void* out);
void LoopResult(const Call& call, Inputs in, void* out);
void WindowSoftmax(const Call& call, Inputs in, void* out);
void Attention(const Call& call, Inputs in, void* out);

}  // namespace reference
}  // namespace hb
