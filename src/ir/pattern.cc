#include <cmath>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "ir/rewrite.h"

namespace hb {

Pattern Any(std::function<bool(Value)> test) { return Pattern({.test = std::move(test)}); }

Pattern AnyScalar() {
  return Any([](Value value) { return value.is_constant() && value.count() == 1; });
}

Pattern Near(double value) {
  return Any([value](Value candidate) {
    const std::optional<double> found = candidate.is_constant() ? ScalarOf(candidate) : std::nullopt;
    const DType dtype = candidate.dtype();
    const double precision = dtype == DType::kFloat16 ? 1e-3 : dtype == DType::kFloat64 ? 1e-15 : 1e-6;
    return found && std::abs(*found - value) <= std::abs(value) * precision;
  });
}

Pattern Is(Op op, std::vector<Pattern> operands) { return Pattern({op, std::move(operands)}); }

Pattern Only(const Pattern& pattern) {
  return Pattern({pattern->op, pattern->operands,
                  [test = pattern->test](Value value) { return value->uses == 1 && (!test || test(value)); }});
}

// A term that is still to be matched. The goals form a linked list on the stack, so that a late failure can backtrack
// and try the other operand order of an earlier commutative node.
struct Match::Goal {
  const Pattern::Term* term;
  Value value;
  const Goal* next;
};

bool Match::Try(const Pattern& pattern, Value value) {
  count_ = 0;
  const Goal goal{pattern.operator->(), value, nullptr};
  return Solve(&goal);
}

bool Match::Solve(const Goal* goal) {
  if (!goal) return true;
  const auto& [term, value, next] = *goal;
  if (term->op != Op::kCount && (!value.is(term->op) || value->inputs.size() != term->operands.size())) return false;
  for (size_t i = 0; i < count_; ++i) {
    if (bound_[i].first == term) return bound_[i].second == value && Solve(next);
  }
  if (term->test && !term->test(value)) return false;
  const size_t mark = count_, arity = term->operands.size();
  for (size_t swap = 0; swap < (arity == 2 && Has(term->op, kCommutative) ? 2 : 1); ++swap) {
    bound_.at(count_++) = {term, value};
    std::array<Goal, 5> operands;
    for (size_t i = 0; i < arity; ++i) {
      operands.at(i) = {term->operands[i].operator->(), value.input(i ^ swap), i + 1 < arity ? &operands[i + 1] : next};
    }
    if (Solve(arity > 0 ? operands.data() : next)) return true;
    count_ = mark;
  }
  return false;
}

Value Match::operator[](const Pattern& pattern) const {
  for (size_t i = 0; i < count_; ++i) {
    if (bound_[i].first == pattern.operator->()) return bound_[i].second;
  }
  return {};
}

}  // namespace hb
