// Helpers for testing passes: they build a small graph, lower it, and use the reference kernels to compare what it
// computes before and after.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "ir/ops.h"
#include "passes/pipeline.h"

namespace hb {

// A graph under construction. Its inputs and weights are seeded noise.
class Sample {
 public:
  explicit Sample(uint32_t seed = 0) : random_(seed) {}

  // A random integer from `low` to `high`, both included.
  int64_t Between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  Value Input(const TensorType& type);
  Value Input(const Shape& shape) { return Input({DType::kFloat32, shape}); }
  Value Weights(const TensorType& type);
  Value Weights(const Shape& shape) { return Weights({DType::kFloat32, shape}); }
  // x * weights + bias, with `outputs` columns.
  Value Linear(Value x, int64_t outputs);

  Graph graph;
  std::vector<ConstantPtr> inputs;

 private:
  std::mt19937 random_;
};

// The type uint8, quantized per tensor.
inline Element Bytes(float scale, int32_t zero_point = 128) { return {DType::kUInt8, PerTensor(scale, zero_point)}; }
Attrs ConvAttrs(Ints stride = {1, 1}, Ints pads = {0, 0, 0, 0}, Ints dilation = {1, 1}, int64_t group = 1);
// The number of live nodes that apply `op`.
int CountOf(const Graph& graph, Op op);

// Applies `change` to the graph with `result` as its output. Expects a float result to change by no more than rounding,
// and a quantized or integer one by at most `levels`.
void ExpectSameAfter(Sample& sample, Value result, double levels, const std::function<void(Graph&)>& change);

// Lowers the graph with `result` as its output, with the NPU's rewrites and without the one named `disabled`. Expects a
// float result to change by no more than rounding, and a quantized one by at most `steps` levels. Returns the names of
// the rewrites that applied.
std::set<std::string> ExpectSameAfterLowering(Sample& sample, Value result, std::string_view disabled = "",
                                              double steps = 0, TokenGrid grid = TokenGrid::kUsual);

}  // namespace hb
