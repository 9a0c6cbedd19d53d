// Packs the weights of a BlockMatMul as BlockPanels, in which they stay block-quantized.
#pragma once

#include "backends/cpu/plan/builder.h"

namespace hb::cpu::quantized {

struct BlockPanels {
  std::shared_ptr<std::byte> memory;
  BlockPanel first;

  BlockPanel operator[](int64_t index) const {
    BlockPanel panel = first;
    panel.data += index * panel.bytes;
    return panel;
  }
};

// The packed weights of `node`, from the weight cache. With `rounds` they are laid out for RoundedBlockKernels.
std::shared_ptr<const BlockPanels> PackBlockPanels(PlanBuilder& builder, Value node, bool rounds);

}  // namespace hb::cpu::quantized
