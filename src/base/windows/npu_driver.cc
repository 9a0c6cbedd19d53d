#include "base/npu_driver.h"

#include "base/system.h"

namespace hb {

std::vector<std::string> NpuDriverProblems() {
  const Path library = FastRpcLibrary();
  if (std::error_code unreadable; library.has_parent_path() && std::filesystem::exists(library, unreadable)) return {};
  return {
      "The NPU's driver, with its libcdsprpc.dll, is not installed. Get it from Windows Update or from the PC's maker; "
      "Device Manager should then list it under Neural processors."};
}

const char* SkelPathVariable() { return "ADSP_LIBRARY_PATH"; }

}  // namespace hb
