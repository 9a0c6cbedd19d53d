// Changing the element types that a graph computes in, for a backend that lacks some of them.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace hb {

// Computes each unquantized value in the type that `substitute` gives for its own. Inputs and outputs change type too,
// so the caller converts at the boundary. Narrow integers still wrap where they did, and a Cast to float16 still
// rounds. Throws Unsupported for an integer constant that does not fit its new type, unless it is an operand of a Min
// or a Max, where it is clamped.
void Retype(Graph& graph, const std::function<DType(DType)>& substitute);

// As Retype, but inputs and outputs keep their types, through casts inside the graph.
void RetypeInside(Graph& graph, const std::function<DType(DType)>& substitute);

}  // namespace hb
