// State that the caller feeds back from an output to an input. Each step may agree with the CPU while the state drifts
// away, since a model that remembers its state also remembers the rounding of it.
#pragma once

#include <unordered_map>

#include "verify/diagnosis.h"

namespace hb {

// The cache holds its bytes.
struct StateLink {
  int32_t output, input;

  auto operator<=>(const StateLink&) const = default;
};

// Notices that an input holds what an output held in a recent run.
class FeedbackWatch {
 public:
  std::set<StateLink> LinksTo(std::span<const InputTensor> inputs) const;
  void NoteOutput(size_t index, const TensorType& type, const void* data);

 private:
  std::unordered_map<uint64_t, int32_t> outputs_;  // by a hash of a sample of their elements
};

// The links that a graph of this form is likely to have, for when no run can show them.
std::set<StateLink> LikelyLinks(const Graph& graph);

// The backend's nodes through which a state carries enough of its rounding to drift. Null if there are none.
std::optional<Finding> FindDrift(Comparison& comparison, const Sides& sides, const std::set<StateLink>& links,
                                 const std::vector<std::string>& input_names);

}  // namespace hb
