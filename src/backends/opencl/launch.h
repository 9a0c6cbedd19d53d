// Builds one kernel launch. A kernel's parameter list is generated: each call here adds a parameter to the kernel's
// text and the matching argument to the step, so the two cannot disagree.
#pragma once

#include <fmt/format.h>

#include "backends/opencl/schedule_builder.h"

namespace hb::opencl {

// The "lane type" of `dtype`, which is the OpenCL type in which its values are computed.
std::string_view LaneOf(DType dtype);

class Launch {
 public:
  // `family` names a file in kernels/, and must outlive the schedule. `width` is the number of lanes in its vectors.
  Launch(ScheduleBuilder& builder, std::string_view family, int width);

  // Defines a macro. It becomes part of the program's text, so one that depends on a changing size forces new builds.
  void Define(std::string_view name, std::string_view text = "");
  void Define(std::string_view name, int64_t number) { Define(name, fmt::to_string(number)); }

  // These add a tensor operand, as kernels/access.cl describes it. The axes from `split` on are its columns, and must
  // be evenly spaced. The axes before are its rows.
  void Read(std::string_view name, const DeviceView& view, int split);
  void Write(std::string_view name, const DeviceView& view, int split);
  // Adds only the `<name>_at` of an operand, without a pointer, for the kernel's OFFSET. All the view's axes are rows.
  void Walk(std::string_view name, const DeviceView& view);
  // Lists the size and stride of each axis of `view` in the schedule's table, and adds an int that says where they
  // start.
  void ListAxes(std::string_view name, const DeviceView& view);

  // The int parameters have 32 bits. A value that does not fit throws Unsupported.
  void Int(std::string_view name, int64_t value);
  // Adds an int2 or an int4.
  void IntVector(std::string_view name, const Ints& values);
  void Float(std::string_view name, double value);
  // Adds the one element of `constant`, in its lane type.
  void Scalar(std::string_view name, Value constant);
  // Lets the kernel use the REPORT macros, which make the run fail.
  void AllowFaults();

  // Exactly one of these three ends the launch: it builds the program and appends the step. In RunLight and RunHeavy
  // each item is one work item, which does little or much. In RunWorkGroups each is shared by up to `group_size` work
  // items.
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
