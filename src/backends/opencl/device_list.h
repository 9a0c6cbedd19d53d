// The machine's OpenCL devices, and what kernels need to know about them.
#pragma once

#include <string>
#include <vector>

#include "backends/opencl/api.h"

namespace hb::opencl {

// How work is cut up. It changes speed, never what is computed.
struct KernelTuning {
  int width = 4;              // columns in a vector
  int tile_rows = 8;          // of a product's tile,
  int tile_vectors = 1;       //   and its vectors
  int panel_slots = 16;       // work items that read neighbouring weights
  int query_width = 1;        // queries in a work item of attention
  int key_block = 4;          // keys that it scores at once
  int light_group_size = 64;  // work items in a group, when each does little
  int heavy_group_size = 64;  // and when each does much, or they share a row; a power of two
  bool unrolls_fully = true;  // private arrays stay in registers only if every index is a constant
};

struct DeviceInfo {
  cl_device_id id = nullptr;
  std::string name, platform, driver;
  cl_device_type type = 0;
  uint64_t memory = 0;
  uint64_t max_allocation = 0;
  bool has_fp16_math = false;
  bool divides_exactly = false;
  bool pools_tensors = true;  // else each has a buffer of its own, whose bounds a checking device can enforce
  KernelTuning tuning;
};

// The devices that can run our kernels, in the order of `device_id`: GPUs with their own memory, other GPUs,
// accelerators, CPUs. Throws Error, saying what to install, if there is none.
std::vector<DeviceInfo> ListDevices();
// -1 picks the first. Throws InvalidArgument, with the list, if there is no such device.
DeviceInfo ChooseDevice(int device_id);
// A numbered line for each.
std::string ToString(const std::vector<DeviceInfo>& devices);

}  // namespace hb::opencl
