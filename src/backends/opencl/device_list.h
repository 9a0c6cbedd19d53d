// The machine's OpenCL devices, and what kernels need to know about them.
#pragma once

#include <string>
#include <vector>

#include "backends/opencl/api.h"

namespace hb::opencl {

// How kernels divide their work on a device. The defaults are for a GPU. These change speed, never what is computed.
struct KernelTuning {
  int width = 4;              // the columns in a vector
  int tile_rows = 8;          // the rows of a GEMM's register tile
  int tile_vectors = 1;       // the vectors in each row of that tile
  int panel_slots = 16;       // the work items that read neighboring weights
  int query_width = 1;        // the queries in one work item of attention
  int key_block = 4;          // the keys that such a work item scores at once
  int light_group_size = 64;  // the size of a work-group whose work items each do little
  int heavy_group_size = 64;  // the same when each does much, or all share a row; a power of two
  bool unrolls_fully = true;  // private arrays stay in registers only if every index is a constant
};

struct DeviceInfo {
  cl_device_id id = nullptr;
  std::string name, platform, driver;
  cl_device_type type = 0;
  uint64_t memory = 0;
  uint64_t max_allocation = 0;
  bool has_fp16_math = false;
  // Whether the compiler can be asked for correctly rounded division.
  bool divides_exactly = false;
  bool pools_tensors = true;  // if not, each tensor has its own buffer, whose bounds Oclgrind can check
  KernelTuning tuning;
};

// The devices that can run our kernels, in the order of `device_id`: GPUs with their own memory, other GPUs,
// accelerators, CPUs. Throws Error, saying what to install, if there is none.
std::vector<DeviceInfo> ListDevices();
// Returns the device with this index in ListDevices, or the first for -1. If there is no such device, it throws
// InvalidArgument with the list.
DeviceInfo ChooseDevice(int device_id);
// Describes the devices for the user, with a numbered line for each.
std::string ToString(const std::vector<DeviceInfo>& devices);

}  // namespace hb::opencl
