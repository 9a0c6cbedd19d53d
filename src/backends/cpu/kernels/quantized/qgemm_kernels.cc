// The table of integer GEMM and depthwise kernels. CMakeLists.txt compiles this file once for each instruction set.
#include "backends/cpu/kernels/quantized/depthwise.h"
#include "backends/cpu/kernels/quantized/pack.h"
#include "backends/cpu/kernels/quantized/rounded_blocks.h"
#include "backends/cpu/kernels/quantized/winograd.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

extern const QGemmKernels kQGemmKernels {
  .lhs_format = kLhsFormat, .group = kGroup, .lanes = kLanes, .panel = kPanelColumns, .strip = kStripColumns,
  .tile_rows = kRowsOfTile, .stage = StageRuns, .sum_rows = SumRows, .pack = PackStrip,
  .multiply = MultiplyStrip<false>,
  .blocks = {kBlockUnit, kRoundedRows, kSignedBlocks, RoundedRowBytes, RoundRows, MultiplyRounded},
  .depthwise_bytes =
      kLhsFormat == LhsFormat::kWords ? DepthwiseKernels{} : DepthwiseKernels{InterleaveBytes, ConvolveLine<false>},
  .depthwise_words = {InterleaveWords, ConvolveLine<true>},
#if !HEXBRIDGE_SDOT
  .winograd = {TransformInputTile, MultiplyStrip<true>, TransformOutputTile},
#endif
};

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
