// Runs a graph on an OpenCL device and compares it with the reference kernels.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "backends/opencl/engine.h"
#include "ir/ops.h"

namespace hb::opencl {

// Whether a test uses the device's own tuning, or a GPU's whatever the device is.
enum class Style { kNative, kGpu };

DeviceInfo TestDevice(Style style);
// Returns an engine that lasts for the whole program, so that tests share its compiled kernels.
backend::Engine& TestEngine(Style style);

// A graph, with random data for its inputs.
class ClTrial {
 public:
  explicit ClTrial(unsigned seed) : random_(seed) {}

  // A random number from `low` to `high`, both included.
  int64_t Pick(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }
  Shape PickShape(int rank, int64_t largest);
  Ints PickPermutation(int rank);

  Value Input(const TensorType& type, double low = -2, double high = 2);
  Value Input(const Shape& shape) { return Input({DType::kFloat32, shape}); }
  Value Given(const TensorType& type, const std::vector<double>& values);
  Value Weight(const TensorType& type, double low = -1, double high = 1);
  Value Weight(const Shape& shape) { return Weight({DType::kFloat32, shape}); }
  // An input that reaches its user as a transposed and reversed view.
  Value Scrambled(const TensorType& type, double low = -2, double high = 2);

  // Compiles and runs `outputs`, and compares them with the reference kernels. Floats may be off by `tolerance` times
  // one more than their magnitude, and quantized values by one level. Returns the label of each step.
  std::vector<std::string> Check(backend::Engine& engine, const Values& outputs, double tolerance = 2e-5);
  std::vector<Blob> Run(const backend::Plan& plan, std::vector<backend::StepTime>* times = nullptr) const;
  std::unique_ptr<backend::Plan> Compile(backend::Engine& engine, const Values& outputs);

  Graph graph;

 private:
  std::vector<double> Draw(const TensorType& type, double low, double high);
  Values Expected(Graph& copy) const;

  std::mt19937 random_;
  std::vector<Blob> inputs_;
};

class EachStyle : public testing::TestWithParam<Style> {
 protected:
  static backend::Engine& engine() { return TestEngine(GetParam()); }
};

using KernelList = std::vector<std::string>;

}  // namespace hb::opencl
