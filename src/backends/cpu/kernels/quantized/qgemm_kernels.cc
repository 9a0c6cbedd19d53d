// Compiled once for each instruction set.
#include "backends/cpu/kernels/quantized/depthwise.h"
#include "backends/cpu/kernels/quantized/pack.h"
#include "backends/cpu/kernels/quantized/winograd.h"

namespace hb::cpu::integer::HEXBRIDGE_ISA {

extern const ProductKernels kProductKernels {
  .form = kForm, .group = kGroup, .lanes = kLanes, .panel = kPanelColumns, .strip = kStripColumns,
  .tile_rows = kRowsOfTile, .stage = StageRuns, .sum_rows = SumRows, .pack = PackStrip, .multiply = MultiplyDots<false>,
  .depthwise_bytes =
      kForm == Form::kWords ? DepthwiseKernels{} : DepthwiseKernels{InterleaveBytes, ConvolveLine<Dot, 3>},
  .depthwise_words = {InterleaveWords, ConvolveLine<DotWords, 6>},
#if !HEXBRIDGE_SDOT
  .winograd = {SpreadTile, MultiplyDots<true>, GatherTile},
#endif
};

}  // namespace hb::cpu::integer::HEXBRIDGE_ISA
