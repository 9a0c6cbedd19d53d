// Elementwise nodes that turn one 8-bit tensor into another, as a table of 256 bytes.
#pragma once

#include <array>

#include "ir/graph.h"

namespace hb::cpu::quantized {

struct TableRegion {
  Value source;
  Values nodes;              // in order; they read only the source, each other and scalars
  bool owns_source = false;  // nothing else reads it
};

// The largest region that ends in `node`. It has no nodes if there is none.
TableRegion FindTableRegion(Value node);

// By the reference kernels, so that every rounding in between is kept. The index is the stored byte.
using Table = std::array<uint8_t, 256>;
Table MakeTable(const TableRegion& region);

}  // namespace hb::cpu::quantized
