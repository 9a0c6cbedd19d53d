#include "backends/opencl/api.h"

#include "base/error.h"
#include "base/library.h"
#include "base/system.h"

namespace hb::opencl {
namespace {

constexpr char kLibraryVariable[] = "HEXBRIDGE_OPENCL_LIBRARY";

Library OpenLibrary() {
  const std::string chosen = GetVariable(kLibraryVariable).value_or("");
  // On Linux, the library's name without a version exists only if the development package is installed. Android has no
  // other name. So both are tried.
  const std::string plain = LibraryFileName("OpenCL");
  std::string reason;
  for (const std::string& name : chosen.empty() ? std::vector{plain + ".1", plain} : std::vector{chosen}) {
    try {
      return Library(PathOf(name));
    } catch (const Error& error) {
      reason = error.what();
    }
  }
  Fail("There is no OpenCL library ({}). {} {} can name a library in an unusual place.", reason, kDriverAdvice,
       kLibraryVariable);
}

Api Load() {
  const Library library = OpenLibrary();
  Api api{};
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = library.Find<Function>(name);
    if (!function) Fail("The OpenCL library lacks {}, so it is not OpenCL 1.2. {}", name, kDriverAdvice);
  };
#define HEXBRIDGE_FIND(name) find(api.name, "cl" #name);
  HEXBRIDGE_OPENCL_FUNCTIONS(HEXBRIDGE_FIND)
#undef HEXBRIDGE_FIND
  return api;
}

constexpr std::pair<cl_int, std::string_view> kCauses[] = {
    {CL_DEVICE_NOT_AVAILABLE, "the device is not available"},
    {CL_COMPILER_NOT_AVAILABLE, "the driver has no compiler"},
    {CL_MEM_OBJECT_ALLOCATION_FAILURE, "the device is out of memory"},
    {CL_OUT_OF_RESOURCES, "the device is out of resources, or was reset"},
    {CL_OUT_OF_HOST_MEMORY, "the host is out of memory"},
    {CL_BUILD_PROGRAM_FAILURE, "the compiler failed"},
    {CL_INVALID_BUFFER_SIZE, "the device takes no buffer of that size"},
    {CL_INVALID_WORK_GROUP_SIZE, "the device takes no work-group of that size"},
};

}  // namespace

const char kDriverAdvice[] =
    "Install your GPU's OpenCL driver (on Debian and Ubuntu: ocl-icd-libopencl1 with intel-opencl-icd, mesa-opencl-icd "
    "or NVIDIA's driver), or pocl-opencl-icd to run on the CPU.";

const Api& Cl() {
  static const Api api = Load();
  return api;
}

void Check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  for (const auto& [code, cause] : kCauses) {
    if (code == status) Fail("OpenCL could not {}: {} (error {})", action, cause, status);
  }
  Fail("OpenCL could not {}: error {}", action, status);
}

}  // namespace hb::opencl
