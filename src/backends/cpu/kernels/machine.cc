#include "backends/cpu/kernels/machine.h"

#include <algorithm>

namespace hb::cpu {

// The builds that CMakeLists.txt makes.
namespace portable {
extern const FloatKernels kFloatKernels;
}
namespace avx2 {
extern const FloatKernels kFloatKernels;
}
namespace avx512 {
extern const FloatKernels kFloatKernels;
}

Machine MachineFor(Isa isa, CacheSizes caches) {
  const FloatKernels* floats = &portable::kFloatKernels;
#if defined(__x86_64__) || defined(_M_X64)
  if (isa >= Isa::kAvx2) floats = &avx2::kFloatKernels;
  if (isa >= Isa::kAvx512) floats = &avx512::kFloatKernels;
#endif
  // A larger second level is shared by a cluster of cores.
  caches.level2 = std::min<int64_t>(caches.level2, 2 << 20);
  return {isa, caches, *floats};
}

}  // namespace hb::cpu
