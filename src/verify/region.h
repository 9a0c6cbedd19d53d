// Searching for the fewest nodes that must be on the host for a graph to be right.
#pragma once

#include <functional>
#include <vector>

namespace hb {

struct SearchBudget {
  int trials;
  double seconds;
};

// There is one suspect for each of `kinds`, in the graph's order, and suspects of one kind may share a fault. The graph
// is taken to be right with all of them on the host, and wrong with none. Returns, for each, whether it stays there.
// That choice has passed `is_right`, or is all of them; when the budget ends, it is only larger than it need be.
std::vector<bool> SmallestRegion(const std::vector<int>& kinds, const SearchBudget& budget,
                                 const std::function<bool(const std::vector<bool>& on_host)>& is_right);

}  // namespace hb
