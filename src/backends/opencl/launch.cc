#include "backends/opencl/launch.h"

#include <cstring>

#include "base/error.h"
#include "ir/elements.h"

namespace hb::opencl {
namespace {

struct ClTypeNames {
  std::string_view stored, lane;
};

// The OpenCL types in which each DType is stored and computed, in the order of that enum.
constexpr ClTypeNames kTypeNames[] = {{"float", "float"}, {"ushort", "float"}, {"", ""},           {"char", "int"},
                                      {"short", "int"},   {"int", "int"},      {"long", "long"},   {"uchar", "int"},
                                      {"ushort", "int"},  {"uint", "uint"},    {"ulong", "ulong"}, {"uchar", "int"}};
static_assert(std::size(kTypeNames) == static_cast<size_t>(DType::kCount));

cl_int Narrow(int64_t value) {
  if (value != static_cast<cl_int>(value)) Refuse("{} is beyond the 32-bit sizes of the OpenCL kernels", value);
  return static_cast<cl_int>(value);
}

template <class... Args>
void Append(std::string& text, fmt::format_string<Args...> format, Args&&... args) {
  fmt::format_to(std::back_inserter(text), format, std::forward<Args>(args)...);
}

}  // namespace

std::string_view LaneOf(DType dtype) { return kTypeNames[static_cast<int>(dtype)].lane; }

Launch::Launch(ScheduleBuilder& builder, std::string_view family, int width)
    : builder_(builder), source_{family, width, 1}, step_{.family = family, .origins = builder.origins} {}

void Launch::Define(std::string_view name, std::string_view text) {
  Append(source_.definitions, "#define {} {}\n", name, text);
}

void Launch::Read(std::string_view name, const DeviceView& view, int split) { AddOperand(name, view, split, "const "); }
void Launch::Write(std::string_view name, const DeviceView& view, int split) { AddOperand(name, view, split, ""); }

void Launch::AddOperand(std::string_view name, const DeviceView& view, int split, std::string_view qualifier) {
  const auto type = static_cast<int>(view.dtype);
  const auto [stored, lane] = kTypeNames[type];
  if (!(defined_types_ & 1U << type)) {
    Append(source_.definitions, "DEFINE_{}ACCESS(form{}, {}, {})\n", view.dtype == DType::kFloat16 ? "FP16_" : "", type,
           stored, lane);
    defined_types_ |= 1U << type;
  }
  Append(source_.definitions, "#define {0}_form form{1}\n#define {0}_stored {2}\n#define {0}_lane {3}\n", name, type,
         stored, lane);
  Append(operands_, ", global {0}{1}* {2}, int4 {2}_at", qualifier, stored, name);
  const DeviceView columns = Coalesced(Axes(view, split, view.rank()));
  if (columns.rank() > 1) Fail("the columns of {} in the kernel {} are not evenly spaced", name, source_.family);
  const int64_t step = columns.rank() == 0 ? 0 : columns.strides[0];
  step_.operands.push_back({view.buffer, static_cast<int>(SizeOf(view.dtype)), Locate(Axes(view, 0, split), step)});
}

std::array<cl_int, 4> Launch::Locate(const DeviceView& rows, int64_t step) {
  const DeviceView axes = Coalesced(rows);
  Narrow(Product(axes.shape));
  std::array<cl_int, 4> at{Narrow(rows.offset), Narrow(step), axes.rank() == 0 ? 0 : Narrow(axes.strides[0]), 0};
  if (axes.rank() < 2) return at;
  auto& table = builder_.schedule.table;
  at[3] = Narrow(std::ssize(table));
  for (int axis = axes.rank() - 1; axis > 0; --axis) {
    table.push_back({Narrow(axes.shape[axis]), Narrow(axes.strides[axis])});
  }
  table.push_back({0, 0});
  return at;
}

template <class T>
void Launch::AddNumber(std::string_view type, std::string_view name, const T& value) {
  ValueArgument& number = step_.numbers.emplace_back(ValueArgument{{}, sizeof value});
  std::memcpy(number.bytes.data(), &value, sizeof value);
  Append(numbers_, ", {} {}", type, name);
}

void Launch::Walk(std::string_view name, const DeviceView& view) {
  DeviceView rows = view;
  rows.offset = 0;
  AddNumber("int4", fmt::format("{}_at", name), Locate(rows, 0));
}

void Launch::ListAxes(std::string_view name, const DeviceView& view) {
  auto& table = builder_.schedule.table;
  Int(name, std::ssize(table));
  for (int axis = 0; axis < view.rank(); ++axis)
    table.push_back({Narrow(view.shape[axis]), Narrow(view.strides[axis])});
}

void Launch::Int(std::string_view name, int64_t value) { AddNumber("int", name, Narrow(value)); }

void Launch::IntVector(std::string_view name, const Ints& values) {
  if (values.size() == 2) return AddNumber("int2", name, std::array{Narrow(values[0]), Narrow(values[1])});
  AddNumber("int4", name, std::array{Narrow(values[0]), Narrow(values[1]), Narrow(values[2]), Narrow(values[3])});
}

void Launch::Float(std::string_view name, double value) { AddNumber("float", name, static_cast<cl_float>(value)); }

void Launch::Scalar(std::string_view name, Value constant) {
  const Blob bytes = constant->constant->Read();
  const DType dtype = constant.dtype();
  if (IsFloat(dtype)) return Float(name, LoadElement<double>(dtype, bytes.data(), 0));
  const auto bits = LoadElement<uint64_t>(dtype, bytes.data(), 0);
  if (SizeOf(dtype) == 8) return AddNumber(LaneOf(dtype), name, bits);
  AddNumber(LaneOf(dtype), name, static_cast<cl_uint>(bits));
}

void Launch::AllowFaults() {
  if (step_.can_fail) return;
  step_.can_fail = true;
  Int("step_number", std::ssize(builder_.schedule.steps));
}

void Launch::RunLight(int64_t items) { Run(items, builder_.tuning().light_group_size); }
void Launch::RunHeavy(int64_t items) { Run(items, builder_.tuning().heavy_group_size); }

void Launch::RunWorkGroups(int64_t items, int group_size) {
  source_.cooperating_items = group_size;
  Run(items, group_size > 1 ? group_size : builder_.tuning().heavy_group_size);
}

void Launch::Run(int64_t items, int group_size) {
  Int("items", items);
  Append(source_.definitions, "#define KERNEL kernel void hexbridge_{}(global const int2* table{}{}{})\n",
         source_.family, step_.can_fail ? ", global int* status" : "", operands_, numbers_);
  ClTarget& target = builder_.target;
  step_.program = &target.device->ProgramFor(source_, target.cache_folder);
  step_.group_size = std::min<size_t>(group_size, step_.program->max_group_size);
  step_.items = source_.cooperating_items > 1 ? items * step_.group_size : RoundUp(items, step_.group_size);
  for (const KernelOperand& operand : step_.operands) builder_.Touch(operand.buffer);
  builder_.schedule.steps.push_back(std::move(step_));
}

}  // namespace hb::opencl
