#include "backends/cpu/kernels/machine.h"

#include <algorithm>

#include "base/error.h"

namespace hb::cpu {

// CMakeLists.txt compiles the kernel files once for each instruction set, into a namespace of that set's name. This
// declares all three tables for a set. Those that kInstructionSets does not mention need not exist.
#define HEXBRIDGE_DECLARE_KERNELS(isa)     \
  namespace isa {                          \
  extern const FloatKernels kFloatKernels; \
  }                                        \
  namespace quantized::isa {               \
  extern const QGemmKernels kQGemmKernels; \
  extern const RowKernels kRowKernels;     \
  }
HEXBRIDGE_DECLARE_KERNELS(portable)
HEXBRIDGE_DECLARE_KERNELS(avx2)
HEXBRIDGE_DECLARE_KERNELS(avx512)
HEXBRIDGE_DECLARE_KERNELS(avx512_vnni)
HEXBRIDGE_DECLARE_KERNELS(neon_dot)
HEXBRIDGE_DECLARE_KERNELS(neon_i8mm)
#undef HEXBRIDGE_DECLARE_KERNELS
namespace quantized::amx {
extern const AmxKernels kAmxKernels;
}

namespace {

struct InstructionSet {
  Isa isa;
  const FloatKernels* floats;
  const quantized::QGemmKernels* qgemm;
  const quantized::RowKernels* quantized_rows;
  const quantized::AmxKernels* amx = nullptr;
};

// A set that only adds integer dot products has its own QGemmKernels, and takes the rest from the set below it.
// clang-format off
constexpr InstructionSet kInstructionSets[] = {
    {Isa::kPortable, &portable::kFloatKernels, &quantized::portable::kQGemmKernels, &quantized::portable::kRowKernels},
#if defined(__x86_64__) || defined(_M_X64)
    {Isa::kAvx2, &avx2::kFloatKernels, &quantized::avx2::kQGemmKernels, &quantized::avx2::kRowKernels},
    {Isa::kAvx512, &avx512::kFloatKernels, &quantized::avx512::kQGemmKernels, &quantized::avx512::kRowKernels},
    {Isa::kAvx512Vnni, &avx512::kFloatKernels, &quantized::avx512_vnni::kQGemmKernels, &quantized::avx512::kRowKernels},
    {Isa::kAmx, &avx512::kFloatKernels, &quantized::avx512_vnni::kQGemmKernels, &quantized::avx512::kRowKernels,
     &quantized::amx::kAmxKernels},
#elif defined(__aarch64__) || defined(_M_ARM64)
    {Isa::kNeonDot, &portable::kFloatKernels, &quantized::neon_dot::kQGemmKernels, &quantized::portable::kRowKernels},
    {Isa::kNeonI8mm, &portable::kFloatKernels, &quantized::neon_i8mm::kQGemmKernels, &quantized::portable::kRowKernels},
#endif
};
// clang-format on

}  // namespace

Machine MachineFor(Isa isa, CacheSizes caches) {
  // A second-level cache above 2 MiB is shared by a cluster of cores, so one thread cannot count on all of it.
  caches.level2 = std::min<int64_t>(caches.level2, 2 << 20);
  for (const InstructionSet& set : kInstructionSets) {
    if (set.isa == isa) return {isa, caches, *set.floats, *set.qgemm, *set.quantized_rows, set.amx};
  }
  Fail("this build has no kernels for {}", NameOf(isa));
}

}  // namespace hb::cpu
