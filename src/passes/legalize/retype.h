#pragma once

#include <functional>

#include "ir/graph.h"

namespace hb {

// Computes each unquantised value in the type that `substitute` gives for its own. Inputs and outputs change type
// too, so the caller converts at the boundary. Narrow integers still wrap where they did, and a Cast to float16 still
// rounds. An integer constant that does not fit its new type is refused, unless it only serves as a bound.
void Retype(Graph& graph, const std::function<DType(DType)>& substitute);

// As Retype, but inputs and outputs keep their types, through casts inside the graph.
void RetypeInside(Graph& graph, const std::function<DType(DType)>& substitute);

}  // namespace hb
