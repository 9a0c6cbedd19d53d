// Local rewriting of graphs: patterns that read like formulas, rules that replace a node, and the driver that applies
// them.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string_view>

#include "ir/graph.h"

namespace hb {

// Matches a tree of nodes. A pattern that appears twice must match one value. Commutative operands match in either
// order. Inner nodes may have other users unless the pattern is wrapped in Only.
class Pattern {
 public:
  struct Term {
    Op op = Op::kCount;  // kCount matches any operator
    std::vector<Pattern> operands;
    std::function<bool(Value)> test;
  };
  explicit Pattern(Term term) : term_(std::make_shared<Term>(std::move(term))) {}
  const Term* operator->() const { return term_.get(); }

 private:
  std::shared_ptr<const Term> term_;
};

// Any value that passes `test`.
Pattern Any(std::function<bool(Value)> test = nullptr);
// A constant of one element.
Pattern AnyScalar();
// A constant of one element that equals `value` to the precision of its type.
Pattern Near(double value);
// A node of `op` whose operands match `operands`.
Pattern Is(Op op, std::vector<Pattern> operands);
// As `pattern`, but the node must have no other user.
Pattern Only(const Pattern& pattern);
inline Pattern operator+(const Pattern& a, const Pattern& b) { return Is(Op::kAdd, {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return Is(Op::kSub, {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return Is(Op::kMul, {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return Is(Op::kDiv, {a, b}); }

// The values that the parts of a pattern matched.
class Match {
 public:
  // Whether `value` matches. If it does, operator[] gives the value that each part of the pattern matched.
  bool Try(const Pattern& pattern, Value value);
  Value operator[](const Pattern& pattern) const;
  Value root() const { return bound_[0].second; }

 private:
  struct Goal;
  bool Solve(const Goal* goal);

  std::array<std::pair<const Pattern::Term*, Value>, 32> bound_;
  size_t count_ = 0;
};

// A named rule that replaces a node by an equivalent value.
struct Rewrite {
  // `replace` is tried on each node whose operator is in `ops`, and returns null to decline. Its result must have the
  // node's type and must not use the node.
  Rewrite(std::string_view rule, std::vector<Op> ops, std::function<Value(Value)> replace)
      : name(rule), roots(std::move(ops)), apply(std::move(replace)) {}
  // `replace` is tried on each match of `pattern`. Here a result of another type counts as declining, so a rule need
  // not check whether its constants broadcast the result to a larger shape.
  Rewrite(std::string_view rule, const Pattern& pattern, std::function<Value(const Match&)> replace);

  std::string_view name;
  std::vector<Op> roots;
  std::function<Value(Value)> apply;
};

using Rewrites = std::vector<Rewrite>;

// The operators that have `trait`, an OpTrait; with 0, all that compute something.
std::vector<Op> OpsWith(unsigned trait = 0);

// Called with the name of each rewrite that is about to be kept; false drops it.
using RewriteFilter = std::function<bool(std::string_view name)>;

// One sweep from inputs to outputs. The first rule that applies to a node wins, and the nodes that it makes are
// rewritten in turn, so the rules must not undo each other. Node::uses is exact whenever a rule runs.
void ApplyRewrites(Graph& graph, const std::vector<Rewrite>& rewrites, const RewriteFilter& filter = nullptr);

}  // namespace hb
