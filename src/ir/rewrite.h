// Local rewriting: rules, patterns that read as formulas, and the driver.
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

Pattern Any(std::function<bool(Value)> test = nullptr);
// A constant of one element.
Pattern AnyScalar();
// A constant of one element that equals `value` to the precision of its type.
Pattern Near(double value);
Pattern Is(Op op, std::vector<Pattern> operands);
// The node must have no other user.
Pattern Only(const Pattern& pattern);
inline Pattern operator+(const Pattern& a, const Pattern& b) { return Is(Op::kAdd, {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return Is(Op::kSub, {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return Is(Op::kMul, {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return Is(Op::kDiv, {a, b}); }

class Match {
 public:
  // Whether `value` matches. If so, its parts can be looked up.
  bool Try(const Pattern& pattern, Value value);
  Value operator[](const Pattern& pattern) const;
  Value root() const { return bound_[0].second; }

 private:
  struct Goal;
  bool Solve(const Goal* goal);

  std::array<std::pair<const Pattern::Term*, Value>, 32> bound_;
  size_t count_ = 0;
};

struct Rewrite {
  // `apply` returns null to decline. Its result must have the node's type and must not use the node.
  Rewrite(std::string_view rule, std::vector<Op> ops, std::function<Value(Value)> replace)
      : name(rule), roots(std::move(ops)), apply(std::move(replace)) {}
  // A result of another type declines, so a rule need not ask whether its constants broadcast.
  Rewrite(std::string_view rule, const Pattern& pattern, std::function<Value(const Match&)> replace);

  std::string_view name;
  std::vector<Op> roots;
  std::function<Value(Value)> apply;
};

// The operators that have `trait`, an OpTrait; with 0, all that compute something.
std::vector<Op> OpsWith(unsigned trait = 0);

// Called with the name of each rewrite that is about to be kept; false drops it.
using RewriteFilter = std::function<bool(std::string_view name)>;

// One sweep from inputs to outputs. The first rule that applies to a node wins, and the nodes that it makes are
// rewritten in turn, so the rules must not undo each other. Node::uses is exact whenever a rule runs.
void ApplyRewrites(Graph& graph, const std::vector<Rewrite>& rewrites, const RewriteFilter& filter = nullptr);

}  // namespace hb
