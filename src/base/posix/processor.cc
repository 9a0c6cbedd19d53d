#include <malloc.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifdef __aarch64__
#include <asm/hwcap.h>
#endif

#include <fstream>

#include "base/blob.h"
#include "base/cpu_features.h"
#include "base/error.h"
#include "base/pages.h"

namespace hb {

CacheSizes FindCaches() {
  CacheSizes sizes;
  for (int index = 0;; ++index) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    int64_t level = 0, kibibytes = 0;
    std::string type;
    std::ifstream(folder + "level") >> level;
    std::ifstream(folder + "type") >> type;
    std::ifstream(folder + "size") >> kibibytes;
    if (level == 0) return sizes;
    if (type != "Instruction" && kibibytes > 0 && level <= 2)
      (level == 1 ? sizes.level1 : sizes.level2) = kibibytes << 10;
  }
}

std::vector<Isa> ArmExtensions() {
#ifdef __aarch64__
  if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return {};
  if (!(getauxval(AT_HWCAP2) & HWCAP2_I8MM)) return {Isa::kNeonDot};
  return {Isa::kNeonDot, Isa::kNeonI8mm};
#else
  return {};
#endif
}

bool RequestAmx() {
#ifdef __x86_64__
  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack. Linux refuses before version 5.16, and if a
  // thread's stack for signals is too small to hold the tiles.
  constexpr long kRequestPermission = 0x1023, kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

void ReleaseFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::shared_ptr<std::byte> AllocatePages(size_t size) {
  if (size < kHugePage) return Allocate(std::max<size_t>(size, 1024));
  // Loading a model leaves much of the heap free but resident. A new mapping cannot reuse that memory, so it is first
  // returned to the system.
  if (size >= 2 * kHugePage) ReleaseFreeMemory();
  const size_t mapped = size + kHugePage;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  std::byte* aligned = static_cast<std::byte*>(start) + -reinterpret_cast<uintptr_t>(start) % kHugePage;
  madvise(aligned, size, MADV_HUGEPAGE);  // This is only a hint, so a failure does not matter.
  return {aligned, [start, mapped](std::byte*) { munmap(start, mapped); }};
}

}  // namespace hb
