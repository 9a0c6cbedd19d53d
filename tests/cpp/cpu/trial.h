// Runs random graphs on the CPU backend and on the reference kernels, and compares.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "backends/cpu/engine.h"
#include "ir/ops.h"

namespace hb::cpu {

// A graph under construction, with values for its inputs.
class Trial {
 public:
  explicit Trial(uint32_t seed) : random_(seed) {}

  // A random number from `low` to `high`, both included.
  int64_t Between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool Chance(int one_in = 2) { return random_() % one_in == 0; }
  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  Shape RandomShape(int rank, int64_t longest);
  Ints RandomPerm(int rank);

  // Floats are spread over [-spread, spread], and integers over their type or as much of it as 16 bits hold.
  Value Input(const TensorType& type, double spread = 1);
  Value Input(const Shape& shape, double spread = 1) { return Input({DType::kFloat32, shape}, spread); }
  Value InputOf(const TensorType& type, const std::vector<double>& values);
  Value Weights(const TensorType& type, double spread = 1);
  Value Weights(const Shape& shape, double spread = 1) { return Weights({DType::kFloat32, shape}, spread); }

  Graph graph;
  std::vector<Blob> inputs;

 private:
  std::vector<double> Draw(const TensorType& type, double spread);

  std::mt19937 random_;
};

struct Tolerance {
  double of_largest = 2e-6;  // of the tensor's largest finite value
  double of_each = 0;        // of the value itself
  double absolute = 0;
};

// Computes the graph's outputs with the reference kernels.
std::vector<Blob> ReferenceOutputs(const Trial& trial);
// Runs `plan`, which was made from the trial's graph, with `threads` threads.
std::vector<Blob> RunPlan(const backend::Plan& plan, const Trial& trial, uint32_t threads = 1,
                          std::vector<backend::StepTime>* times = nullptr);
// Runs the trial's graph, and returns the labels of its steps in order, separated by spaces.
std::string KernelsOf(const Trial& trial);

// The instruction sets of this machine. For a graph that `has_integers` they include AMX, if that can be emulated and
// the machine has all that comes before it.
std::vector<Isa> TestedIsas(bool has_integers);

// For each seed, builds a graph and compares it with the reference kernels on each of TestedIsas.
// The seeds vary the number of threads and the cache sizes. Quantized outputs may be one level off. Returns the labels
// of the kernels that ran.
std::set<std::string> CheckGraphs(int seeds, const std::function<Values(Trial&)>& build, Tolerance tolerance = {});

}  // namespace hb::cpu
