// An 8-bit tensor has only 256 possible values. So any elementwise nodes that turn one such tensor into another can be
// replaced by a lookup table.
#pragma once

#include <array>

#include "ir/graph.h"

namespace hb::cpu::quantized {

struct TableRegion {
  Value source;
  Values nodes;              // in execution order; they read only the source, each other and scalar constants
  bool owns_source = false;  // whether nothing outside the region reads the source
};

// The largest region that ends in `node`. It has no nodes if there is none.
TableRegion FindTableRegion(Value node);

// A table is indexed by the source's byte. MakeTable fills it with the reference kernels, so every rounding between the
// region's nodes is kept.
using Table = std::array<uint8_t, 256>;
Table MakeTable(const TableRegion& region);

}  // namespace hb::cpu::quantized
