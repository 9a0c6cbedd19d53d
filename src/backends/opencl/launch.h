// Makes a step: each call adds a parameter to the kernel's text and its argument to the launch.
#pragma once

#include <fmt/format.h>

#include "backends/opencl/schedule_builder.h"

namespace hb::opencl {

// The OpenCL type in which values of `dtype` are computed.
std::string_view LaneOf(DType dtype);

class Launch {
 public:
  // `family` names a file of kernels/, and must outlive the schedule.
  Launch(ScheduleBuilder& builder, std::string_view family, int width);

  // A definition is part of the program, so it must not depend on a size that may change.
  void Define(std::string_view name, std::string_view text = "");
  void Define(std::string_view name, int64_t number) { Define(name, fmt::to_string(number)); }

  // An operand whose axes from `split` on are the columns.
  void Read(std::string_view name, const DeviceView& view, int split);
  void Write(std::string_view name, const DeviceView& view, int split);
  // Only the `_at` of an operand, all of whose axes are rows.
  void Walk(std::string_view name, const DeviceView& view);
  // A parameter that tells where `table` lists the sizes and strides of the view's axes.
  void ListAxes(std::string_view name, const DeviceView& view);

  void Int(std::string_view name, int64_t value);
  // Two or four.
  void IntVector(std::string_view name, const Ints& values);
  void Float(std::string_view name, double value);
  // The one element of a constant, in its lane type.
  void Scalar(std::string_view name, Value constant);
  // Lets the kernel use the REPORT macros.
  void AllowFaults();

  // Each of these ends the launch. A work item does little, a work item does much, or a team does each item.
  void RunLight(int64_t items);
  void RunHeavy(int64_t items);
  void RunWorkGroups(int64_t items, int group_size);

  ScheduleBuilder& builder() const { return builder_; }
  int width() const { return source_.width; }

 private:
  void AddOperand(std::string_view name, const DeviceView& view, int split, std::string_view qualifier);
  std::array<cl_int, 4> Locate(const DeviceView& rows, int64_t step);
  template <class T>
  void AddNumber(std::string_view type, std::string_view name, const T& value);
  void Run(int64_t items, int group_size);

  ScheduleBuilder& builder_;
  ProgramSource source_;
  KernelStep step_;
  std::string operands_, numbers_;  // the text of the parameters
  unsigned defined_types_ = 0;      // a bit for each DType whose access functions are defined
};

}  // namespace hb::opencl
