// The OpenCL 1.2 functions that we call, with error checks and owning handles. The functions are looked up at run time,
// so that the package loads on a machine without OpenCL.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>

namespace hb::opencl {

#define HEXBRIDGE_OPENCL_FUNCTIONS(X) \
  X(BuildProgram)                     \
  X(CreateBuffer)                     \
  X(CreateCommandQueue)               \
  X(CreateContext)                    \
  X(CreateKernel)                     \
  X(CreateProgramWithBinary)          \
  X(CreateProgramWithSource)          \
  X(EnqueueNDRangeKernel)             \
  X(EnqueueReadBuffer)                \
  X(EnqueueWriteBuffer)               \
  X(Finish)                           \
  X(GetDeviceIDs)                     \
  X(GetDeviceInfo)                    \
  X(GetEventProfilingInfo)            \
  X(GetKernelWorkGroupInfo)           \
  X(GetPlatformIDs)                   \
  X(GetPlatformInfo)                  \
  X(GetProgramBuildInfo)              \
  X(GetProgramInfo)                   \
  X(ReleaseCommandQueue)              \
  X(ReleaseContext)                   \
  X(ReleaseEvent)                     \
  X(ReleaseKernel)                    \
  X(ReleaseMemObject)                 \
  X(ReleaseProgram)                   \
  X(SetKernelArg)

struct Api {
#define HEXBRIDGE_DECLARE(name) decltype(&::cl##name) name;  // NOLINT(bugprone-macro-parentheses)
  HEXBRIDGE_OPENCL_FUNCTIONS(HEXBRIDGE_DECLARE)
#undef HEXBRIDGE_DECLARE
};

// Loads the OpenCL library on the first call. If there is none, it throws an Error that says what to install.
const Api& Cl();
// A sentence for error messages, which says what to install for the machine to have a device.
extern const char kDriverAdvice[];

// Throws Error unless `status` is success. `action` completes "OpenCL could not ...".
void Check(cl_int status, std::string_view action);

// The deleter of ClOwned, which is a unique pointer for any OpenCL handle.
struct Release {
  void operator()(cl_command_queue queue) const { Cl().ReleaseCommandQueue(queue); }
  void operator()(cl_context context) const { Cl().ReleaseContext(context); }
  void operator()(cl_event event) const { Cl().ReleaseEvent(event); }
  void operator()(cl_kernel kernel) const { Cl().ReleaseKernel(kernel); }
  void operator()(cl_mem memory) const { Cl().ReleaseMemObject(memory); }
  void operator()(cl_program program) const { Cl().ReleaseProgram(program); }
};
template <class Handle>
using ClOwned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

// Calls one of the clCreate functions, whose last parameter is a pointer to their status. Throws as Check does.
template <class Function, class... Arguments>
auto Create(std::string_view action, Function create, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  ClOwned<decltype(create(arguments..., &status))> made(create(arguments..., &status));
  Check(status, action);
  return made;
}

// Query and QueryText call one of the clGet...Info functions, for a value of fixed size and for a string.
template <class T, class Function, class... Arguments>
T Query(Function get, Arguments... arguments) {
  T value{};
  Check(get(arguments..., sizeof(T), &value, nullptr), "answer a query");  // NOLINT(bugprone-sizeof-expression)
  return value;
}

template <class Function, class... Arguments>
std::string QueryText(Function get, Arguments... arguments) {
  size_t size = 0;
  Check(get(arguments..., 0, nullptr, &size), "answer a query");
  std::string text(size + 1, '\0');
  Check(get(arguments..., size, text.data(), nullptr), "answer a query");
  text.resize(text.find('\0'));
  return text;
}

}  // namespace hb::opencl
