#include "backends/cpu/ops/quantized/sections.h"

namespace hb::cpu::quantized {

// The builds that CMakeLists.txt makes.
namespace portable {
extern const QGemmKernels kQGemmKernels;
extern const RowKernels kRowKernels;
}  // namespace portable
namespace avx2 {
extern const QGemmKernels kQGemmKernels;
extern const RowKernels kRowKernels;
}  // namespace avx2
namespace avx512 {
extern const QGemmKernels kQGemmKernels;
extern const RowKernels kRowKernels;
}  // namespace avx512
namespace avx512_vnni {
extern const QGemmKernels kQGemmKernels;
}
namespace neon_dot {
extern const QGemmKernels kQGemmKernels;
}
namespace neon_i8mm {
extern const QGemmKernels kQGemmKernels;
}

const QGemmKernels& QGemmKernelsOf(const Machine& machine) {
  switch (machine.isa) {
    // clang-format off
#if defined(__x86_64__) || defined(_M_X64)
    case Isa::kAvx2: return avx2::kQGemmKernels;
    case Isa::kAvx512: return avx512::kQGemmKernels;
    case Isa::kAvx512Vnni: return avx512_vnni::kQGemmKernels;
#elif defined(__aarch64__) || defined(_M_ARM64)
    case Isa::kNeonDot: return neon_dot::kQGemmKernels;
    case Isa::kNeonI8mm: return neon_i8mm::kQGemmKernels;
#endif
    default: return portable::kQGemmKernels;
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

}  // namespace hb::cpu::quantized
