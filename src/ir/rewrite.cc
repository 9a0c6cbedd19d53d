#include "ir/rewrite.h"

#include "base/cancel.h"
#include "base/error.h"
#include "ir/op_table.h"
#include "ir/ops.h"

namespace hb {
namespace {

// A node inherits the origins of those that it replaces. This bounds that work when a long chain collapses into one
// node.
constexpr size_t kMaxOrigins = 32;

bool IsLayoutChange(Value node) { return node.is(Op::kTranspose) || node.is(Op::kReshape); }

class Sweep {
 public:
  Sweep(Graph& graph, const std::vector<Rewrite>& rewrites, const RewriteFilter& filter)
      : graph_(graph), filter_(filter) {
    for (const Rewrite& rewrite : rewrites) {
      for (Op op : rewrite.roots) by_op_[static_cast<size_t>(op)].push_back(&rewrite);
    }
  }

  void Run() {
    pending_ = graph_.Order();
    std::reverse(pending_.begin(), pending_.end());
    while (!pending_.empty()) {
      Value node = pending_.back();
      pending_.pop_back();
      ThrowIfCancelled();
      if (node->uses > 0 && !node->inputs.empty()) Visit(node);
    }
    for (Value& output : graph_.outputs) output = Current(output);
  }

 private:
  Value Current(Value value) const {
    while (value->id < replaced_.size() && replaced_[value->id]) value = replaced_[value->id];
    return value;
  }

  void Visit(Value node) {
    for (Value& input : node->inputs) input = Current(input);
    const size_t mark = graph_.size();
    graph_.current_origins = node->origins;
    if (Value folded = node.is(Op::kDequantize) ? Value() : Fold(node)) return Replace(node, folded, mark);
    for (const Rewrite* rewrite : by_op_[static_cast<size_t>(node.op())]) {
      Value result = rewrite->apply(node);
      if (!result || result == node || (filter_ && !filter_(rewrite->name))) continue;
      if (result.type() != node.type()) {
        Fail("the rewrite {} turned {} into {}", rewrite->name, Signature(node), Signature(result));
      }
      return Replace(node, result, mark);
    }
  }

  // Makes `result` take the place of `node`, and queues the new nodes, whose ids start at `mark`, to be rewritten.
  void Replace(Value node, Value result, size_t mark) {
    // The result gains its uses before the old node loses them, so that the inputs that they share never count as dead.
    Adjust(result, node->uses, {});
    Adjust(node, -node->uses, result.is_constant() ? Value() : result);
    replaced_.resize(graph_.size());
    replaced_[node->id] = result;
    for (size_t id = graph_.size(); id-- > mark;) pending_.push_back(graph_.at(id));
  }

  // Adds `change` to the uses of `start`. A node that becomes live or dead adds or removes a use of each of its inputs
  // in turn. `heir` inherits the origins of the nodes that die.
  void Adjust(Value start, int change, Value heir) {
    for (work_.assign(1, start); !work_.empty(); change = change > 0 ? 1 : -1) {
      Value node = work_.back();
      work_.pop_back();
      const bool was_live = node->uses > 0;
      node->uses += change;
      if (was_live == (node->uses > 0)) continue;
      for (Value input : node->inputs) work_.push_back(Current(input));
      // A transpose or reshape carries the origins of the node that it was made for. That node's work is still done
      // elsewhere, so only another layout change inherits them.
      if (!heir || (IsLayoutChange(node) && !IsLayoutChange(heir))) continue;
      for (int origin : node->origins) {
        Origins& origins = heir->origins;
        const auto place = std::lower_bound(origins.begin(), origins.end(), origin);
        if (origins.size() < kMaxOrigins && (place == origins.end() || *place != origin)) origins.insert(place, origin);
      }
    }
  }

  Graph& graph_;
  const RewriteFilter& filter_;
  std::array<std::vector<const Rewrite*>, static_cast<size_t>(Op::kCount)> by_op_;
  Values pending_, replaced_, work_;
};

}  // namespace

Rewrite::Rewrite(std::string_view rule, const Pattern& pattern, std::function<Value(const Match&)> replace)
    : name(rule),
      roots(pattern->op == Op::kCount ? OpsWith() : std::vector{pattern->op}),
      apply([pattern, replace = std::move(replace)](Value node) {
        Match match;
        Value result = match.Try(pattern, node) ? replace(match) : Value();
        return result && result.type() == node.type() ? result : Value();
      }) {}

std::vector<Op> OpsWith(unsigned trait) {
  std::vector<Op> ops;
  for (int i = 0; i < static_cast<int>(Op::kCount); ++i) {
    const OpDef& def = Def(static_cast<Op>(i));
    if (def.infer && (trait == 0 || (def.traits & trait))) ops.push_back(def.op);
  }
  return ops;
}

void ApplyRewrites(Graph& graph, const std::vector<Rewrite>& rewrites, const RewriteFilter& filter) {
  Sweep(graph, rewrites, filter).Run();
}

}  // namespace hb
