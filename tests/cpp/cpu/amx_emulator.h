// Runs the AMX instructions that the kernels use on a processor that lacks them, by handling SIGILL.
#pragma once

#include <cstdint>

namespace hb::cpu {

// Starts the emulator for all threads, if it has not been. Returns false on any system but Linux on x86-64, and where
// the processor runs the instructions itself. An instruction that Intel's manual forbids ends the process with a
// message.
bool EmulateAmx();
// How many products of tiles have been emulated.
int64_t EmulatedAmxProducts();

}  // namespace hb::cpu
