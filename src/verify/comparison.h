// One set of inputs, run on the CPU: the right outputs, every tensor's range, and a judge of other outputs.
#pragma once

#include "verify/agreement.h"
#include "verify/disturbances.h"

namespace hb {

// How the output that is furthest off compares.
struct Judgement {
  double excess = 0;  // see Excess
  size_t output = 0;
  Measurement measured = {};

  bool agrees() const { return excess <= 1; }
};

class Comparison {
 public:
  // Runs the prepared graph. `given` must outlive this object. Throws as Stepper::Run does.
  Comparison(std::unique_ptr<Graph> prepared, std::span<const InputTensor> given, std::string name,
             const abi::ThreadPool* pool);

  // Runs the graph some more times, disturbed, if that may bring the excess down to `wanted`.
  Judgement Judge(const HeldOutputs& got, double wanted = 1);

  const std::unique_ptr<Graph> graph;
  const GraphFacts facts;
  const std::span<const InputTensor> inputs;
  Stepper stepper;
  std::vector<ValueRange> ranges;  // by node id
  HeldOutputs expected;

 private:
  void LearnLeeways();
  void Disturb();
  double NaturalScale(Value value, int steps) const;

  std::vector<int> depths_;      // by node id
  std::vector<Leeway> leeways_;  // by output
  std::vector<bool> has_ties_;   // by output
  int draws_left_ = 0;
  std::minstd_rand random_;
};

}  // namespace hb
