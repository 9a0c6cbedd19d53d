// Which nodes of a graph run on the host, in full precision, and which of the others are watched. Comparing runs with
// the CPU decides that; this is the record of it.
#pragma once

#include <compare>
#include <set>

#include "base/refusal.h"
#include "ir/graph.h"

namespace hb {

// Names a node of a prepared graph in a way that outlasts that graph, and usually holds at other shapes too. The cache
// holds its bytes.
struct NodeKey {
  int32_t origin, op;
  int32_t ordinal;  // among the nodes with that first origin and that operator

  auto operator<=>(const NodeKey&) const = default;
};
// By node id, for the nodes of `order`.
std::vector<NodeKey> KeysOf(const Values& order);

// An extra output of the NPU's graph, by which each run shows whether an inner tensor kept its bounds. The cache holds
// its bytes.
struct Probe {
  enum Kind : int32_t {
    kOverflow,  // the result stays within fp16's range
    kNegative,  // the operand of a root is not negative
    kNearZero,  // the operand of a logarithm, or a divisor, is a normal fp16 number
  };
  NodeKey node;
  Kind kind;

  auto operator<=>(const Probe&) const = default;
};
// The tensor that a probe of `kind` at `node` watches.
Value WatchedBy(Value node, Probe::Kind kind);

// Nodes that moved to the host for one reason.
struct Mend {
  Refusal why;
  std::vector<NodeKey> nodes;

  bool operator==(const Mend&) const = default;
};

struct Placement {
  std::vector<Mend> mends;
  std::set<Probe> probes;
  // It serves the search for a fault. So a piece stays on the backend even if it is too small to be worth a call.
  bool is_trial = false;

  bool operator==(const Placement&) const = default;
};

}  // namespace hb
