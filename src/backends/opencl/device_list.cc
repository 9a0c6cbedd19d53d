#include "backends/opencl/device_list.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/error.h"

namespace hb::opencl {
namespace {

// Kernels address a buffer with 32-bit signed offsets.
constexpr uint64_t kMaxAddressable = (uint64_t{1} << 31) - 4096;
// The most local memory that any kernel needs for one work item: a vector of four 64-bit totals.
constexpr uint64_t kLocalBytesPerWorkItem = 32;

template <class T>
T Property(cl_device_id device, cl_device_info name) {
  return Query<T>(Cl().GetDeviceInfo, device, name);
}

std::string Text(cl_device_id device, cl_device_info name) { return QueryText(Cl().GetDeviceInfo, device, name); }

// A CPU runs a work-group on one core, so all its parallelism within a core has to come from vectors.
KernelTuning CpuTuning(cl_device_id device) {
  const auto preferred = Property<cl_uint>(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  const int width = std::clamp<int>(std::bit_floor(preferred), 4, 16);
  return {.width = width,
          .tile_rows = 6,
          .tile_vectors = width == 16 ? 4 : 2,
          .panel_slots = 1,
          .query_width = width,
          .key_block = 8,
          .light_group_size = 64,
          .heavy_group_size = 1,
          .unrolls_fully = false};
}

KernelTuning TuningFor(cl_device_id device, cl_device_type type) {
  KernelTuning tuning = type & CL_DEVICE_TYPE_GPU || !(type & CL_DEVICE_TYPE_CPU) ? KernelTuning() : CpuTuning(device);
  std::vector<size_t> extents(Property<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  Check(Cl().GetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, extents.size() * sizeof(size_t), extents.data(),
                           nullptr),
        "answer a query");
  const uint64_t items = std::min(Property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), extents.at(0));
  const uint64_t most_by_memory = Property<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE) / kLocalBytesPerWorkItem;
  tuning.light_group_size = std::bit_floor(std::min<uint64_t>(tuning.light_group_size, items));
  tuning.heavy_group_size =
      std::bit_floor(std::clamp<uint64_t>(std::min(items, most_by_memory), 1, tuning.heavy_group_size));
  return tuning;
}

// Completes "<device> ..." with the reason why it cannot run our kernels. Empty if it can.
std::string WhyUnusable(cl_device_id device) {
  if (!Property<cl_bool>(device, CL_DEVICE_AVAILABLE)) return "is not available";
  if (!Property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE)) return "has no compiler";
  if (!Property<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE)) return "is big-endian";
  const std::string language = Text(device, CL_DEVICE_OPENCL_C_VERSION);
  if (language < "OpenCL C 1.2") return "has only " + language;
  const bool has_int64 = Text(device, CL_DEVICE_PROFILE) == "FULL_PROFILE" ||
                         Text(device, CL_DEVICE_EXTENSIONS).find("cles_khr_int64") != std::string::npos;
  return has_int64 ? "" : "has no 64-bit integers";
}

DeviceInfo Inspect(cl_platform_id platform, cl_device_id device) {
  const auto type = Property<cl_device_type>(device, CL_DEVICE_TYPE);
  const auto floats = Property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  return {
      .id = device,
      .name = Text(device, CL_DEVICE_NAME),
      .platform = QueryText(Cl().GetPlatformInfo, platform, CL_PLATFORM_NAME),
      .driver = Text(device, CL_DRIVER_VERSION),
      .type = type,
      .memory = Property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
      .max_allocation = std::min<uint64_t>(Property<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE), kMaxAddressable),
      .has_fp16_math = Text(device, CL_DEVICE_EXTENSIONS).find("cl_khr_fp16") != std::string::npos,
      .divides_exactly = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
      .tuning = TuningFor(device, type)};
}

int Rank(const DeviceInfo& device) {
  if (device.type & CL_DEVICE_TYPE_GPU) return Property<cl_bool>(device.id, CL_DEVICE_HOST_UNIFIED_MEMORY) ? 1 : 0;
  return device.type & CL_DEVICE_TYPE_CPU ? 3 : 2;
}

// Lists platforms or devices. OpenCL reports an error when there are none, which this turns into an empty list.
template <class Id, class Function, class... Arguments>
std::vector<Id> ListIds(Function get, Arguments... arguments) {
  cl_uint count = 0;
  if (get(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  Check(get(arguments..., count, ids.data(), nullptr), "list its platforms and devices");
  return ids;
}

}  // namespace

std::vector<DeviceInfo> ListDevices() {
  // Drivers initialize themselves in the first of these calls, and not all of them lock while they do. So we lock.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto platforms = ListIds<cl_platform_id>(Cl().GetPlatformIDs);
  if (platforms.empty()) Fail("The OpenCL library finds no platform. {}", kDriverAdvice);
  std::vector<DeviceInfo> devices;
  std::string passed_over;
  for (cl_platform_id platform : platforms) {
    const auto ids = ListIds<cl_device_id>(Cl().GetDeviceIDs, platform, cl_device_type{CL_DEVICE_TYPE_ALL});
    if (ids.empty()) passed_over += QueryText(Cl().GetPlatformInfo, platform, CL_PLATFORM_NAME) + " has no device. ";
    for (cl_device_id id : ids) {
      if (const std::string reason = WhyUnusable(id); !reason.empty()) {
        passed_over += fmt::format("{} {}. ", Text(id, CL_DEVICE_NAME), reason);
      } else {
        devices.push_back(Inspect(platform, id));
      }
    }
  }
  if (devices.empty()) Fail("There is no usable OpenCL device. {}{}", passed_over, kDriverAdvice);
  std::stable_sort(devices.begin(), devices.end(), [](auto& a, auto& b) { return Rank(a) < Rank(b); });
  return devices;
}

DeviceInfo ChooseDevice(int device_id) {
  const std::vector<DeviceInfo> devices = ListDevices();
  if (device_id < -1 || device_id >= std::ssize(devices)) {
    Fail<InvalidArgument>("There is no OpenCL device with device_id {}. The devices are:\n{}", device_id,
                          ToString(devices));
  }
  return devices[std::max(device_id, 0)];
}

std::string ToString(const std::vector<DeviceInfo>& devices) {
  std::string text;
  for (size_t i = 0; i < devices.size(); ++i) {
    const DeviceInfo& device = devices[i];
    const char* kind = device.type & CL_DEVICE_TYPE_GPU   ? "GPU"
                       : device.type & CL_DEVICE_TYPE_CPU ? "CPU"
                                                          : "accelerator";
    text += fmt::format("{}{}: {} ({}, {} MiB, {}; {}, driver {})", i > 0 ? "\n" : "", i, device.name, kind,
                        device.memory >> 20, device.has_fp16_math ? "fp32 and fp16" : "fp32", device.platform,
                        device.driver);
  }
  return text;
}

}  // namespace hb::opencl
