// How much a node computes, for weighing one part of a graph against another.
#pragma once

#include "ir/graph.h"

namespace hb {

// Stored formats hold its bytes.
struct Work {
  double multiply_adds = 0, elements = 0;

  Work& operator+=(const Work& other) {
    multiply_adds += other.multiply_adds;
    elements += other.elements;
    return *this;
  }
  double total() const { return multiply_adds + elements; }
};

// The number of products that are summed for each element of the result; 0 unless the node is a convolution or a
// matrix product.
int64_t TermsOf(Value node);
// Inputs and constants count as none.
Work WorkOf(Value node);

}  // namespace hb
