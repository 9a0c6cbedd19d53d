#include "backends/opencl/schedule_builder.h"

#include "base/error.h"

namespace hb::opencl {

void ExpectStorable(const TensorType& type, const DeviceInfo& device) {
  if (type.dtype == DType::kFloat64) Refuse("the OpenCL backend has no float64");
  if (type.bytes() > device.max_allocation) {
    Refuse("a tensor of type {} takes {}, and a buffer on {} holds at most {}", ToString(type),
           HumanBytes(type.bytes()), device.name, HumanBytes(device.max_allocation));
  }
}

DeviceView ScheduleBuilder::ViewOf(Value value) {
  if (!value.is_constant()) return views_[value->id];
  const Constant& constant = *value->constant;
  return ConstantTensor(constant.key(), value.dtype(), value.shape(), [&] { return constant.Read(); });
}

DeviceView ScheduleBuilder::NewTensor(DType dtype, const Shape& shape) {
  const TensorType type(dtype, shape);
  ExpectStorable(type, target.info);
  schedule.buffers.push_back({type.bytes()});
  return DenseView(static_cast<int>(schedule.buffers.size()) - 1, dtype, shape);
}

DeviceView ScheduleBuilder::ConstantTensor(const Digest& key, DType dtype, const Shape& shape,
                                           const std::function<Blob()>& make) {
  if (const auto known = constants_.find(key); known != constants_.end()) return DenseView(known->second, dtype, shape);
  DeviceView view = NewTensor(dtype, shape);
  schedule.buffers.back().constant = target.weights.Get<ClOwned<cl_mem>>(key, [&] {
    const Blob bytes = make();
    // OpenCL has no empty buffers, so an empty constant takes one byte.
    return std::make_shared<ClOwned<cl_mem>>(bytes.size == 0 ? target.device->NewBuffer(1, nullptr)
                                                             : target.device->NewBuffer(bytes.size, bytes.data()));
  });
  constants_[key] = view.buffer;
  return view;
}

void ScheduleBuilder::Touch(int buffer) {
  DeviceBuffer& touched = schedule.buffers[buffer];
  touched.last = static_cast<int>(schedule.steps.size());
  if (touched.first < 0) touched.first = touched.last;
}

}  // namespace hb::opencl
