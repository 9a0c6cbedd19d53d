// Compiled once for each instruction set.
#include "backends/cpu/integer/kernels/depthwise.h"
#include "backends/cpu/integer/kernels/operands.h"

namespace hb::cpu::integer::HEXBRIDGE_ISA {

extern const ProductKernels kProductKernels{
    .form = kForm,
    .group = kGroup,
    .lanes = kLanes,
    .strip = kStripColumns,
    .tile_rows = kRowsOfTile,
    .stage = StageRuns,
    .sum_rows = SumRows,
    .pack = PackStrip,
    .multiply = MultiplyDots,
    .depthwise_bytes =
        kForm == Form::kWords ? DepthwiseKernels{} : DepthwiseKernels{InterleaveBytes, ConvolveLine<Dot, 3>},
    .depthwise_words = {InterleaveWords, ConvolveLine<DotWords, 6>},
};

}  // namespace hb::cpu::integer::HEXBRIDGE_ISA
