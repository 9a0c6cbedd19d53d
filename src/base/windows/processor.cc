#include <algorithm>

#include "base/blob.h"
#include "base/cpu_features.h"
#include "base/pages.h"
#include "base/windows/win32.h"

namespace hb {

CacheSizes FindCaches() {
  CacheSizes sizes;
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> entries(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(entries.data(), &bytes)) return sizes;
  for (const auto& entry : entries) {
    if (entry.Relationship != RelationCache || !(entry.ProcessorMask & 1)) continue;
    if (entry.Cache.Type == CacheInstruction || entry.Cache.Level > 2) continue;
    (entry.Cache.Level == 1 ? sizes.level1 : sizes.level2) = entry.Cache.Size;
  }
  return sizes;
}

std::vector<Isa> ArmExtensions() {
  // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE and PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE, which older SDKs lack.
  constexpr DWORD kDotProduct = 43, kMatrixMultiply = 66;
  if (!IsProcessorFeaturePresent(kDotProduct)) return {};
  if (!IsProcessorFeaturePresent(kMatrixMultiply)) return {Isa::kNeonDot};
  return {Isa::kNeonDot, Isa::kNeonI8mm};
}

bool RequestAmx() {
  // XSTATE_MASK_AMX_TILE_CONFIG and XSTATE_MASK_AMX_TILE_DATA. The function is missing before Windows 11.
  constexpr DWORD64 kTileState = DWORD64{3} << 17;
  void* enable =
      reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "EnableProcessOptionalXStateFeatures"));
  return enable && reinterpret_cast<BOOL(WINAPI*)(DWORD64)>(enable)(kTileState);
}

// Windows' large pages need a privilege that processes seldom have, so this uses the heap.
void ReleaseFreeMemory() { HeapCompact(GetProcessHeap(), 0); }

std::shared_ptr<std::byte> AllocatePages(size_t size) { return Allocate(std::max<size_t>(size, 1024)); }

}  // namespace hb
