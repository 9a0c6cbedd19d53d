// From a kernel family and its definitions to a program, through the cache of binaries.
#pragma once

#include <string>

#include "backends/opencl/device_list.h"
#include "base/text.h"

namespace hb::opencl {

// The text is the settings, the files that all kernels share, the definitions, and the family's file.
struct ProgramSource {
  std::string_view family;  // a file of kernels/, without its extension; also the name of the kernel
  int width;
  int cooperating_items;
  std::string definitions;
};

struct ClProgram {
  ClOwned<cl_program> program;
  ClOwned<cl_kernel> kernel;
  size_t max_group_size;  // a power of two
};

// With a `cache_folder`, binaries are kept there by device, driver and text. One that is damaged is built again.
ClProgram BuildProgram(cl_context context, const DeviceInfo& device, const ProgramSource& source,
                       const Path& cache_folder);

}  // namespace hb::opencl
