// The state that steps are added to, and where each value is.
#pragma once

#include <unordered_map>

#include "backends/opencl/schedule.h"

namespace hb::opencl {

class ScheduleBuilder {
 public:
  ScheduleBuilder(const Graph& graph, ClTarget& for_target) : target(for_target), views_(graph.size()) {}

  // Of a constant, or of a value that has been placed.
  DeviceView ViewOf(Value value);
  void SetView(Value value, DeviceView view) { views_[value->id] = std::move(view); }
  bool HasView(Value value) const { return views_[value->id].buffer >= 0; }

  // Dense, in the workspace.
  DeviceView NewTensor(DType dtype, const Shape& shape);
  // Dense. `make` runs only if no plan of the engine has a constant with this key.
  DeviceView ConstantTensor(const Digest& key, DType dtype, const Shape& shape, const std::function<Blob()>& make);
  // Keeps the buffer until the step that is being made.
  void Touch(int buffer);

  const KernelTuning& tuning() const { return target.info.tuning; }

  ClTarget& target;
  Schedule schedule;
  Origins origins;  // for the steps that are made next

 private:
  std::vector<DeviceView> views_;
  std::unordered_map<Digest, int> constants_;
};

}  // namespace hb::opencl
