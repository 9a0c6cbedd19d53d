// What the operating system must provide before Qualcomm's libraries can reach the NPU.
#pragma once

#include <string>
#include <vector>

namespace hb {

// What is wrong with the NPU's driver or with this user's access to it. Each item names a cause and its remedy.
std::vector<std::string> NpuDriverProblems();

// The environment variable from which the driver now takes the folders of the code that runs on the NPU.
const char* SkelPathVariable();

}  // namespace hb
