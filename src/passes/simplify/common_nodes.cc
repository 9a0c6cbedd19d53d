#include <unordered_map>

#include "ir/serialize.h"
#include "passes/simplify/simplify.h"

namespace hb {

void MergeCommonNodes(Graph& graph) {
  std::unordered_map<Digest, Value> seen;
  Transform(graph, [&](Value node, Values inputs) {
    ByteWriter identity;
    Put(identity, Call{node.op(), node.attrs(), {}, node.type()});
    for (Value input : inputs) identity.Put(input->id);
    if (node.is_constant()) identity.Put(node->constant->key());
    node->inputs = std::move(inputs);
    return seen.try_emplace(Hash(identity.bytes), node).first->second;
  });
}

}  // namespace hb
