// A schedule under construction. It knows where each value is, and makes the buffers that launches use.
#pragma once

#include <unordered_map>

#include "backends/opencl/schedule.h"

namespace hb::opencl {

class ScheduleBuilder {
 public:
  ScheduleBuilder(const Graph& graph, ClTarget& for_target) : target(for_target), views_(graph.size()) {}

  // Where `value` is. A constant is uploaded on first use. Any other value must have been given a view by SetView.
  DeviceView ViewOf(Value value);
  void SetView(Value value, DeviceView view) { views_[value->id] = std::move(view); }
  bool HasView(Value value) const { return views_[value->id].buffer >= 0; }

  // Makes a dense tensor in the workspace. Throws Unsupported if the device cannot hold it.
  DeviceView NewTensor(DType dtype, const Shape& shape);
  // Makes a dense constant on the device. `make` is called only if no plan of the engine has one with this key yet.
  DeviceView ConstantTensor(const Digest& key, DType dtype, const Shape& shape, const std::function<Blob()>& make);
  // Notes that the step being built uses `buffer`, which must therefore live until then.
  void Touch(int buffer);

  const KernelTuning& tuning() const { return target.info.tuning; }

  ClTarget& target;
  Schedule schedule;
  Origins origins;  // the nodes to which profiles and errors credit the next steps

 private:
  std::vector<DeviceView> views_;
  std::unordered_map<Digest, int> constants_;
};

}  // namespace hb::opencl
