// Sees through the ways in which exporters and people spell the same step of a formula. Each function looks at
// unquantized float16 or float32 nodes alone.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace hb {

bool IsPlainFloat(Value node);

// max(operand * factor + term, floor), up to a reshape. The factor is positive, and the term is not negative.
struct Peeled {
  Value operand;
  double factor = 1, term = 0, floor = 0;
};

// Peels reshapes and arithmetic with constant numbers off `value`, which must be a quantity that is never negative. If
// there are none, the operand is `value` itself.
Peeled PeelScalars(Value value);

// What `value` repeats, if it is a broadcast. Otherwise `value`.
Value Unbroadcast(Value value);

// The x of 1 / x, x * x and sqrt(x). Null if the value is no such thing.
Value UnderReciprocal(Value value);
Value UnderSquare(Value value);
Value UnderRoot(Value value);

// The x of 1 / sqrt(x), where that is one node.
Value UnderInverseRoot(Value value);

struct Quotient {
  Value numerator, denominator;
};

// Reads a / b, and a * (1 / b) in either order. The denominator is unbroadcast.
std::optional<Quotient> AsQuotient(Value node);

// factor * mean(x) over `axes`.
struct Average {
  Value x;
  Ints axes;
  double factor = 1;
};

// Reads a ReduceMean or a ReduceSum.
std::optional<Average> AsAverage(Value node);

// The number of elements that a reduction of `x` over `axes` takes together.
int64_t RowSize(Value x, const Ints& axes);

// Whether `statistic` has the shape that broadcasts a reduction of `x` over `axes` back to its rows.
bool LinesUp(Value statistic, Value x, const Ints& axes);

// Applies `function`, which keeps its operand's shape, to `x` with `axes` moved to the end and merged into one.
Value AlongRows(Value x, const Ints& axes, const std::function<Value(Value rows)>& function);

}  // namespace hb
