// The table of float kernels. CMakeLists.txt compiles this file once for each instruction set.
#include "backends/cpu/kernels/float/attend_many.h"
#include "backends/cpu/kernels/float/elementwise.h"
#include "backends/cpu/kernels/float/few_columns.h"
#include "backends/cpu/kernels/float/gemm.h"
#include "backends/cpu/kernels/float/groups.h"
#include "backends/cpu/kernels/float/pack.h"
#include "backends/cpu/kernels/float/rows.h"
#include "backends/cpu/kernels/float/windows.h"
#include "backends/cpu/kernels/float/winograd.h"

namespace hb::cpu::HEXBRIDGE_ISA {

extern const FloatKernels kFloatKernels{
    .lanes = kLanes,
    .tile_rows = kTileRows,
    .multiply = Multiply,
    .multiply_few = MultiplyFew,
    .pack = Pack,
    .dots = Dots,
    .add_rows = AddRows,
    .narrowest = NarrowestStorage,
    .narrow = Narrow,
    .flush = Flush,
    .transpose = Transpose,
    .map = Map,
    .load = Load,
    .store = Store,
    .depthwise = Depthwise,
    .narrow_groups = NarrowGroups,
    .max_pool = MaxPool,
    .average_pool = SlideRow<Averaged>,
    .resize = Resize,
    .winograd2 = {TransformFilter<4>, TransformInput<4>, TransformOutput<4>},
    .winograd4 = {TransformFilter<6>, TransformInput<6>, TransformOutput<6>},
    .norm = Norm,
    .softmax = Softmax,
    .attend_few = AttendFew,
    .attend_many = AttendMany,
    .reduce = Reduce,
};

}  // namespace hb::cpu::HEXBRIDGE_ISA
