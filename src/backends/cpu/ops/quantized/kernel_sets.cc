#include "backends/cpu/ops/quantized/sections.h"

namespace hb::cpu::integer {

// The builds that CMakeLists.txt makes.
namespace portable {
extern const ProductKernels kProductKernels;
extern const RowKernels kRowKernels;
}  // namespace portable
namespace avx2 {
extern const ProductKernels kProductKernels;
extern const RowKernels kRowKernels;
}  // namespace avx2
namespace avx512 {
extern const ProductKernels kProductKernels;
extern const RowKernels kRowKernels;
}  // namespace avx512
namespace avx512_vnni {
extern const ProductKernels kProductKernels;
}
namespace neon_dot {
extern const ProductKernels kProductKernels;
}
namespace neon_i8mm {
extern const ProductKernels kProductKernels;
}

const ProductKernels& ProductKernelsOf(const Machine& machine) {
  switch (machine.isa) {
    // clang-format off
#if defined(__x86_64__) || defined(_M_X64)
    case Isa::kAvx2: return avx2::kProductKernels;
    case Isa::kAvx512: return avx512::kProductKernels;
    case Isa::kAvx512Vnni: return avx512_vnni::kProductKernels;
#elif defined(__aarch64__) || defined(_M_ARM64)
    case Isa::kNeonDot: return neon_dot::kProductKernels;
    case Isa::kNeonI8mm: return neon_i8mm::kProductKernels;
#endif
    default: return portable::kProductKernels;
      // clang-format on
  }
}

const RowKernels& RowKernelsOf([[maybe_unused]] const Machine& machine) {
#if defined(__x86_64__) || defined(_M_X64)
  if (machine.isa >= Isa::kAvx512) return avx512::kRowKernels;
  if (machine.isa >= Isa::kAvx2) return avx2::kRowKernels;
#endif
  return portable::kRowKernels;
}

}  // namespace hb::cpu::integer
