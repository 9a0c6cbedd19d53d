// The integer GEMM on Intel's AMX. The rules in kernels/float/vector.h hold here too.
//
// A tile register holds 16 rows of 64 bytes. Registers 0 to 3 hold sums of 16 rows by 16 columns, 4 and 5 hold 16 rows
// of the left operand, and 6 and 7 hold 16 columns of the right one, in the groups of four that VNNI takes too.
#include <immintrin.h>

#include <cstring>

#include "backends/cpu/kernels/quantized/kernels.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {
namespace {

constexpr int64_t kTileColumns = 16, kTileBytes = AmxKernels::kDepth, kSumsRowBytes = kWidestStrip * sizeof(int32_t);

constexpr AmxKernels::Configuration kWholeTiles{
    .palette = 1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

// GCC's intrinsics do not tell it which memory they read or write. This makes it assume that any at `address` may be.
void Barrier([[maybe_unused]] const void* address) {
#if defined(__GNUC__) || defined(__clang__)
  asm volatile("" : : "r"(address) : "memory");
#endif
}

bool IsOurs(const AmxKernels::Configuration& configuration) {
  return std::memcmp(&configuration, &kWholeTiles, sizeof(kWholeTiles)) == 0;
}

void Configure(const AmxKernels::Configuration& configuration) {
  Barrier(&configuration);
  _tile_loadconfig(&configuration);
  Barrier(&configuration);
}

void Borrow(AmxKernels::Configuration& previous) {
  Barrier(&previous);
  _tile_storeconfig(&previous);
  Barrier(&previous);
  if (!IsOurs(previous)) Configure(kWholeTiles);
}

void GiveBack(const AmxKernels::Configuration& previous) {
  if (previous.palette == 0) {
    _tile_release();
  } else if (!IsOurs(previous)) {
    Configure(previous);
  }
}

// The memory to prefetch, a few lines for each step along the depth.
struct AmxPrefetch {
  const char *next, *end;
  int64_t lines;
};

// Computes one or two tiles down, by one or two across. A row of `b` is one group of each column.
template <bool kTwoDown, bool kTwoAcross>
void MultiplyTiles(const std::byte* a, int64_t a_stride, const int8_t* b, int64_t b_stride, int64_t steps,
                   int32_t* sums, AmxPrefetch& prefetch) {
  _tile_zero(0);
  if (kTwoAcross) _tile_zero(1);
  if (kTwoDown) _tile_zero(2);
  if (kTwoDown && kTwoAcross) _tile_zero(3);
  for (; steps > 0; --steps, a += kTileBytes, b += kTileBytes / 4 * b_stride) {
    _tile_loadd(4, a, a_stride);
    _tile_loadd(6, b, b_stride);
    _tile_dpbusd(0, 4, 6);
    if (kTwoAcross) {
      _tile_loadd(7, b + kTileBytes, b_stride);
      _tile_dpbusd(1, 4, 7);
    }
    if (kTwoDown) {
      _tile_loadd(5, a + AmxKernels::kRows * a_stride, a_stride);
      _tile_dpbusd(2, 5, 6);
      if (kTwoAcross) _tile_dpbusd(3, 5, 7);
    }
    for (int64_t line = 0; line < prefetch.lines && prefetch.next < prefetch.end; ++line, prefetch.next += 64) {
      _mm_prefetch(prefetch.next, _MM_HINT_T1);
    }
  }
  _tile_stored(0, sums, kSumsRowBytes);
  if (kTwoAcross) _tile_stored(1, sums + kTileColumns, kSumsRowBytes);
  if (kTwoDown) _tile_stored(2, sums + AmxKernels::kRows * kWidestStrip, kSumsRowBytes);
  if (kTwoDown && kTwoAcross) _tile_stored(3, sums + AmxKernels::kRows * kWidestStrip + kTileColumns, kSumsRowBytes);
}

void MultiplyStrip(const QGemmArgs& p, int64_t a_stride) {
  static constexpr decltype(&MultiplyTiles<true, true>) kBlocks[2][2] = {
      {MultiplyTiles<false, false>, MultiplyTiles<false, true>},
      {MultiplyTiles<true, false>, MultiplyTiles<true, true>}};
  const auto count = [](int64_t size, int64_t unit) { return (size + unit - 1) / unit; };
  const int64_t steps = count(p.depth, kTileBytes), b_stride = count(p.columns, kTileColumns) * kTileBytes;
  const int64_t blocks = count(p.row_count, 2 * AmxKernels::kRows) * count(p.columns, 2 * kTileColumns);
  const auto* next = reinterpret_cast<const char*>(p.prefetch);
  AmxPrefetch prefetch{next, next + p.prefetch_bytes, count(p.prefetch_bytes, 64 * blocks * steps)};
  Barrier(p.a);
  for (int64_t row = 0; row < p.row_count; row += 2 * AmxKernels::kRows) {
    for (int64_t column = 0; column < p.columns; column += 2 * kTileColumns) {
      kBlocks[p.row_count - row > AmxKernels::kRows][p.columns - column > kTileColumns](
          p.a + row * a_stride, a_stride, p.b + 4 * column, b_stride, steps, p.sums + row * kWidestStrip + column,
          prefetch);
    }
  }
}

}  // namespace

extern const AmxKernels kAmxKernels{.borrow = Borrow, .give_back = GiveBack, .multiply = MultiplyStrip};

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
