// The state that steps are added to, and where each value is.
#pragma once

#include <unordered_map>

#include "backends/opencl/schedule.h"

namespace hb::opencl {

class Scheduler {
 public:
  Scheduler(const Graph& graph, Target& for_target) : target(for_target), views_(graph.size()) {}

  // Of a constant, or of a value that has been placed.
  View ViewOf(Value value);
  void Place(Value value, View view) { views_[value->id] = std::move(view); }
  bool IsPlaced(Value value) const { return views_[value->id].buffer >= 0; }

  // Dense, in the workspace.
  View NewTensor(DType dtype, const Shape& shape);
  // Dense. `make` runs only if no plan of the engine has a constant with this key.
  View ConstantTensor(const Digest& key, DType dtype, const Shape& shape, const std::function<Blob()>& make);
  // Keeps the buffer until the step that is being made.
  void Touch(int buffer);

  const Tuning& tuning() const { return target.info.tuning; }

  Target& target;
  Schedule schedule;
  Origins origins;  // for the steps that are made next

 private:
  std::vector<View> views_;
  std::unordered_map<Digest, int> constants_;
};

}  // namespace hb::opencl
