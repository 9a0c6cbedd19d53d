#include "base/npu_driver.h"

#include <unistd.h>

#include "base/error.h"
#include "base/library.h"
#include "base/system.h"

namespace hb {
namespace {

#ifdef __ANDROID__

// Apps may not list /dev, and reach the NPU through a system service.
std::string DeviceFileProblem() { return ""; }

std::string FastRpcAdvice() {
  return R"(Declare it in the app's manifest: <uses-native-library android:name="libcdsprpc.so" android:required="false"/>.)";
}

#else

std::string DeviceFileProblem() {
  std::string denied;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/dev", unreadable)) {
    // The second name is that of the kernels that Qualcomm shipped before FastRPC was part of Linux.
    const std::string name = TextOf(entry.path().filename());
    if (!name.starts_with("fastrpc-cdsp") && !name.starts_with("adsprpc-smd")) continue;
    if (access(entry.path().c_str(), R_OK) == 0) return "";
    if (denied.empty() || entry.path().native().size() < denied.size()) denied = TextOf(entry.path());
  }
  if (denied.empty()) {
    return "There is no /dev/fastrpc-cdsp, so the kernel has not started the NPU. Install the board's cDSP firmware "
           "and "
           "load the module fastrpc; give a container that device with --device.";
  }
  return fmt::format(
      "This user may not open {0}. Join the group that `ls -l {0}` shows, and log in again; or allow it in a udev "
      "rule.",
      denied);
}

// Distributions put the name without a version into FastRPC's development package, yet Qualcomm's libraries ask for it.
std::string FastRpcAdvice() {
  try {
    const Path versioned = FileHolding(Library("libcdsprpc.so.1").Find<void*>("rpcmem_alloc"));
    return fmt::format("Only its versioned name is installed. Link it: ln -s {} {}", TextOf(versioned),
                       TextOf(versioned.parent_path() / FastRpcLibrary()));
  } catch (const Error&) {
    return "Install FastRPC from the board's packages, or from github.com/qualcomm/fastrpc.";
  }
}

#endif

}  // namespace

std::vector<std::string> NpuDriverProblems() {
  std::vector<std::string> problems;
  try {
    const Library driver(FastRpcLibrary());
  } catch (const Error& error) {
    problems.push_back(
        fmt::format("libcdsprpc.so, the driver's library, does not load ({}). {}", error.what(), FastRpcAdvice()));
  }
  if (std::string problem = DeviceFileProblem(); !problem.empty()) problems.push_back(std::move(problem));
  return problems;
}

// FastRPC does not read the older variable while the newer is set.
const char* SkelPathVariable() { return GetVariable("DSP_LIBRARY_PATH") ? "DSP_LIBRARY_PATH" : "ADSP_LIBRARY_PATH"; }

}  // namespace hb
