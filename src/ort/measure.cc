// The provider's measure of agreement, for the Python package.
#include "base/export.h"
#include "verify/agreement.h"

// Writes three figures of a Measurement to `result`: the largest difference, the peak, and the unequal elements.
HEXBRIDGE_EXPORT void HexbridgeMeasure(const double* got, const double* expected, int64_t count, double* result) {
  const hb::Measurement measured = hb::Measure({hb::DType::kFloat64, {count}}, got, expected);
  result[0] = measured.largest;
  result[1] = measured.peak;
  result[2] = static_cast<double>(measured.unequal);
}
