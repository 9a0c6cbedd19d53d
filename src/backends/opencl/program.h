// Builds an OpenCL program from a file in kernels/ and generated definitions, with a cache of binaries on disk.
#pragma once

#include <string>

#include "backends/opencl/device_list.h"
#include "base/text.h"

namespace hb::opencl {

// Everything that decides a program's text. That text consists of `width` and `cooperating_items` as macros, the files
// that all kernels share, the `definitions`, and the family's own file.
struct ProgramSource {
  std::string_view family;  // a file in kernels/, without its extension; also the step's label in profiles
  int width;
  int cooperating_items;
  std::string definitions;
};

struct ClProgram {
  ClOwned<cl_program> program;
  ClOwned<cl_kernel> kernel;
  size_t max_group_size;  // the largest work-group that the kernel can have, rounded down to a power of two
};

// Throws Error, with the compiler's log, if the build fails. Unless `cache_folder` is empty, binaries are kept there
// under a hash of the device, the driver and the text. One that is damaged is built again.
ClProgram BuildProgram(cl_context context, const DeviceInfo& device, const ProgramSource& source,
                       const Path& cache_folder);

}  // namespace hb::opencl
