// The provider's measure of agreement, for the Python package and the tests.
#include "base/export.h"
#include "onnx/model.h"
#include "verify/agreement.h"

// Measures `count` elements of an ONNX element type against the expected ones. Writes the largest difference, the
// largest expected magnitude, the number of unequal elements and Measurement::Error to `result`. Returns false for a
// type that the provider does not have.
HEXBRIDGE_EXPORT bool HexbridgeMeasure(int64_t onnx_type, const void* got, const void* expected, int64_t count,
                                       double* result) {
  const std::optional<hb::DType> dtype = hb::onnx::ElementInfo(onnx_type).dtype;
  if (!dtype) return false;
  const hb::Measurement measured = hb::Measure({*dtype, {count}}, got, expected);
  std::ranges::copy(
      std::array{measured.largest, measured.peak, static_cast<double>(measured.unequal), measured.Error()}, result);
  return true;
}
