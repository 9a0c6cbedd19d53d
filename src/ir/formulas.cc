#include "ir/formulas.h"

#include <algorithm>
#include <cmath>

#include "ir/ops.h"

namespace hb {

Value LogSumExp(Value x, const Ints& axes) {
  // The maximum is subtracted for stability. It is clamped, since an infinite one would give infinity minus infinity.
  const double limit = Highest(x.dtype());
  Value peak = Min(Max(Reduce(Op::kReduceMax, x, axes), -limit), limit);
  // A long sum could overflow fp16, so it is computed from the mean, which cannot.
  const int64_t terms = x.count() / std::max<int64_t>(peak.count(), 1);
  if (terms < 16384) return Log(Reduce(Op::kReduceSum, Exp(x - peak), axes)) + peak;
  return Log(Reduce(Op::kReduceMean, Exp(x - peak), axes) * 128) + std::log(static_cast<double>(terms) / 128) + peak;
}

}  // namespace hb
