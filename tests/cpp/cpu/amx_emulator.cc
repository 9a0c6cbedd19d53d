#include "cpu/amx_emulator.h"

#if defined(__linux__) && defined(__x86_64__)
#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace hb::cpu {
namespace {

std::atomic<int64_t> emulated_instructions, emulated_products;

void Require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "AMX would fault: %s\n", rule);
  std::abort();
}

// One thread's tile registers. The configuration is kept as the manual's 64 bytes, and not as the kernels' struct, so
// that a mistake in that struct shows.
struct TileUnit {
  uint8_t configuration[64];
  uint8_t tiles[8][16][64];

  int Rows(int tile) const { return configuration[48 + tile]; }
  int RowBytes(int tile) const { return configuration[16 + 2 * tile] | configuration[17 + 2 * tile] << 8; }

  void Configure(const uint8_t* bytes) {
    *this = {};
    if (bytes[0] == 0) return;
    Require(bytes[0] == 1, "the only palette is 1");
    std::memcpy(configuration, bytes, 64);
    const auto are_zero = [&](int first, int end) { return std::count(bytes + first, bytes + end, 0) == end - first; };
    Require(are_zero(2, 16) && are_zero(32, 48) && are_zero(56, 64), "reserved bytes must be zero");
    Require(bytes[1] == 0, "only an interrupted load or store starts after the first row");
    for (int tile = 0; tile < 8; ++tile) {
      Require(Rows(tile) <= 16 && RowBytes(tile) <= 64, "a tile has at most 16 rows of 64 bytes");
      Require((Rows(tile) == 0) == (RowBytes(tile) == 0), "a tile has both rows and columns, or neither");
    }
  }

  void Check(int tile) const {
    Require(configuration[0] != 0, "the tiles must be configured on this thread");
    Require(tile < 8 && Rows(tile) > 0, "the configuration must include the tile");
    Require(RowBytes(tile) % 4 == 0, "a row holds whole groups of four bytes");
  }

  void Zero(int tile) {
    Check(tile);
    std::memset(tiles[tile], 0, sizeof(tiles[tile]));
  }

  void Load(int tile, const uint8_t* from, int64_t stride) {
    Zero(tile);
    for (int row = 0; row < Rows(tile); ++row) std::memcpy(tiles[tile][row], from + row * stride, RowBytes(tile));
  }

  void Store(int tile, uint8_t* to, int64_t stride) const {
    Check(tile);
    for (int row = 0; row < Rows(tile); ++row) std::memcpy(to + row * stride, tiles[tile][row], RowBytes(tile));
  }

  // tdpbusd: c += a x b, where `a` is unsigned and `b` signed.
  void Multiply(int c, int a, int b) {
    for (int tile : {c, a, b}) Check(tile);
    Require(c != a && c != b && a != b, "a product takes three different tiles");
    Require(Rows(c) == Rows(a) && RowBytes(c) == RowBytes(b) && RowBytes(a) == 4 * Rows(b), "the shapes must agree");
    int8_t columns[16][64];
    for (int n = 0; n < 16; ++n) {
      for (int k = 0; k < 16; ++k) std::memcpy(&columns[n][4 * k], &tiles[b][k][4 * n], 4);
    }
    // All bytes outside a tile's shape are zero, so they need not be left out.
    for (int m = 0; m < 16; ++m) {
      uint32_t sums[16];
      std::memcpy(sums, tiles[c][m], 64);
      for (int n = 0; n < 16; ++n) {
        int32_t sum = 0;
        for (int k = 0; k < 64; ++k) sum += tiles[a][m][k] * columns[n][k];
        sums[n] += sum;
      }
      std::memcpy(tiles[c][m], sums, 64);
    }
    ++emulated_products;
  }
};

thread_local TileUnit tile_unit;

struct MemoryOperand {
  int64_t address = 0;  // without the index
  int64_t index = 0;    // times its scale; a tile's rows are this far apart

  uint8_t* At(int64_t offset) const { return reinterpret_cast<uint8_t*>(address + offset); }  // NOLINT(*-int-to-ptr)
};

// Decodes the operand whose ModRM byte is at `code`, and moves `code` past it. `high` holds VEX's bits R, X and B.
MemoryOperand DecodeMemory(const uint8_t*& code, int high, const greg_t* registers) {
  static constexpr int kOrder[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                   REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  const int mode = *code >> 6, rm = *code++ & 7;
  MemoryOperand operand;
  int base = rm;
  if (rm == 4) {
    const int sib = *code++, index = (sib >> 3 & 7) | (high & 2) << 2;
    if (index != 4) operand.index = registers[kOrder[index]] * (1 << (sib >> 6));
    base = sib & 7;
  }
  const bool has_base = mode != 0 || base != 5;
  if (has_base) operand.address = registers[kOrder[base | (high & 1) << 3]];
  if (mode == 1) {
    operand.address += static_cast<int8_t>(*code++);
  } else if (mode == 2 || !has_base) {
    int32_t displacement = 0;
    std::memcpy(&displacement, code, 4);
    code += 4;
    operand.address += displacement + (!has_base && rm == 5 ? reinterpret_cast<int64_t>(code) : 0);
  }
  return operand;
}

// qemu does not align the stack for a handler, as Linux does.
__attribute__((force_align_arg_pointer)) void EmulateInstruction(int /*signal*/, siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* const start = static_cast<const uint8_t*>(info->si_addr);
  Require(start[0] == 0xC4 && (start[1] & 31) == 2 && (start[2] & 0x84) == 0, "AMX is VEX.128.0F38.W0");
  enum Prefix { kNone, k66, kF3, kF2 };
  const int high = ~start[1] >> 5 & 7, vvvv = ~start[2] >> 3 & 15, prefix = start[2] & 3, opcode = start[3];
  const int reg = (start[4] >> 3 & 7) | (high & 4) << 1, rm = start[4] & 7;
  const bool has_memory = start[4] >> 6 != 3;
  const uint8_t* next = start + (has_memory ? 4 : 5);
  const MemoryOperand memory = has_memory ? DecodeMemory(next, high, registers) : MemoryOperand();
  Require(opcode == 0x5E || vvvv == 0, "only a product has a third operand");
  if (opcode == 0x49 && prefix == kNone && has_memory && reg == 0) {
    tile_unit.Configure(memory.At(memory.index));
  } else if (opcode == 0x49 && prefix == k66 && has_memory && reg == 0) {
    std::memcpy(memory.At(memory.index), tile_unit.configuration, 64);
  } else if (opcode == 0x49 && prefix == kNone && start[4] == 0xC0) {
    tile_unit = {};
  } else if (opcode == 0x49 && prefix == kF2 && !has_memory && rm == 0) {
    tile_unit.Zero(reg);
  } else if (opcode == 0x4B && prefix == kF2 && has_memory && rm == 4) {
    tile_unit.Load(reg, memory.At(0), memory.index);
  } else if (opcode == 0x4B && prefix == kF3 && has_memory && rm == 4) {
    tile_unit.Store(reg, memory.At(0), memory.index);
  } else {
    Require(opcode == 0x5E && prefix == k66 && !has_memory, "the emulator does not know this instruction");
    tile_unit.Multiply(reg, rm | (high & 1) << 3, vvvv);
  }
  registers[REG_RIP] += next - start;
  ++emulated_instructions;
}

}  // namespace

bool EmulateAmx() {
  static const bool is_emulated = [] {
    struct sigaction action {
    }, previous{};
    action.sa_sigaction = EmulateInstruction;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGILL, &action, &previous);
    asm volatile("tilerelease" : : : "memory");
    if (emulated_instructions == 0) sigaction(SIGILL, &previous, nullptr);
    return emulated_instructions > 0;
  }();
  return is_emulated;
}

int64_t EmulatedAmxProducts() { return emulated_products; }

}  // namespace hb::cpu
#else
namespace hb::cpu {

bool EmulateAmx() { return false; }
int64_t EmulatedAmxProducts() { return 0; }

}  // namespace hb::cpu
#endif
