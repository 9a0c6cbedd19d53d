// The one rule for whether a backend's tensor agrees with the CPU's. The provider, `hexbridge diff` and the tests all
// measure by it. docs/checked-answers.md gives it in words.
#pragma once

#include "ir/type.h"

namespace hb {

// How far a tensor is from what it should be. Quantized ones are measured in their dequantized values.
struct Difference {
  double largest = 0, rms = 0;  // of the differences between numbers
  // Elements that have no distance: plain integers that differ, and NaN, infinities or masks that are not matched.
  int64_t unequal = 0;

  // Takes the larger of each figure.
  void Widen(const Difference& other);
};

struct Measurement : Difference {
  double peak = 0, expected_rms = 0;  // of the expected numbers
  int64_t count = 0;

  // The largest difference as a share of the largest expected number; infinite if an element is unequal.
  double Error() const;
};

Measurement Measure(const TensorType& type, const void* got, const void* expected);

// What is known of how far rounding alone moves one output.
struct Leeway {
  int depth = 1;  // the most computing nodes on a path to it
  // The size against which its error counts even while its values are small: 1 for a probability, and the size of the
  // terms for a few sums that may cancel.
  double natural_scale = 0;
  Difference rounding;  // how far it moved on the CPU when every float was disturbed as fp16 disturbs it
  Difference ties;      // the same, when only near ties and quantized levels were made to fall the other way

  // With as much `rounding` as can ever count.
  Leeway AtMostRounding() const;
};

// The difference as a multiple of what is allowed. The tensors agree if that is at most 1.
double Excess(const Measurement& measured, const Leeway& leeway);

}  // namespace hb
