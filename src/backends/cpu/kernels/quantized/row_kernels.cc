// The table of RowKernels. CMakeLists.txt compiles this file once for each instruction set that has float kernels.
#include "backends/cpu/kernels/quantized/block_matmul.h"
#include "backends/cpu/kernels/quantized/pixels.h"
#include "backends/cpu/kernels/quantized/requantize.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

extern const RowKernels kRowKernels{
    .block_columns = kBlockColumns,
    .requantize = Requantize,
    .look_up = LookUp,
    .interleave_planes = InterleavePlanes,
    .max_pool = MaxPool,
    .sum_pool = SumPool,
    .prepare_row = PrepareRow,
    .block_dots = BlockDots,
    .widen_blocks = WidenBlocks,
};

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
