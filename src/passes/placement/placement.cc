#include "passes/placement/placement.h"

#include <map>

namespace hb {

std::vector<NodeKey> KeysOf(const Values& order) {
  std::vector<NodeKey> keys(order.empty() ? 0 : order[0].graph().size());
  std::map<std::pair<int32_t, Op>, int32_t> counts;
  for (Value node : order) {
    const int32_t origin = node->origins.empty() ? -1 : node->origins[0];
    keys[node->id] = {origin, static_cast<int32_t>(node.op()), counts[{origin, node.op()}]++};
  }
  return keys;
}

Value WatchedBy(Value node, Probe::Kind kind) {
  return kind == Probe::kOverflow ? node : node.input(node.is(Op::kDiv) ? 1 : 0);
}

}  // namespace hb
