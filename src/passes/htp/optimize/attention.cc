// Splits attention into one branch for each head. A head's scores then stay in on-chip memory, no transpose is left,
// grouped heads read the same keys and values, and the queries can keep the grid that tokens.cc gives them.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"
#include "passes/simplify/slice_pushdown.h"

namespace hb {
namespace {

using enum Op;

// The nearest node of `op` from which `value` is computed through elementwise operators and reshapes that keep the
// number of elements. Null if there is none.
Value Behind(Value value, Op op, int depth = 8) {
  if (value.is(op)) return value;
  if (depth == 0 || value->uses > 1 || !(Has(value.op(), kElementwise) || value.is(kReshape))) return {};
  for (Value input : value->inputs) {
    if (Value found = input.count() == value.count() ? Behind(input, op, depth - 1) : Value()) return found;
  }
  return {};
}

Value Split(Value result) {
  // Each branch adds to the compile time, and a short sequence of queries gains nothing.
  constexpr int64_t kMaxBranches = 64, kFewestQueries = 16, kFewestQueriesInBatch = 64;
  if (result.rank() < 3 || result.rank() > 4 || result.attrs().Int(AttrKey::kTransposeA)) return {};
  const int axis = result.rank() - 3;
  const int64_t batch = Product(result.shape(), 0, axis), heads = result.dim(axis), queries = result.dim(-2);
  if (batch * heads < 2 || batch * heads > kMaxBranches) return {};
  if (queries < (batch > 1 ? kFewestQueriesInBatch : kFewestQueries)) return {};
  // A quantized product costs more to set up, and the compiler is good at a batch of 8-bit ones.
  if (result.quant() && (queries < 2 * kFewestQueries || (batch > 1 && SizeOf(result.dtype()) == 1))) return {};
  Value softmax = Behind(result.input(0), kSoftmax);
  Value scores = softmax ? Behind(softmax.input(0), kMatMul) : Value();
  if (!scores) return {};
  const auto branch = [&](int64_t sequence, int64_t head) {
    return SliceBounds(result.shape()).Cut(0, sequence, sequence + 1).Cut(axis, head, head + 1);
  };
  SlicePushdown parts(result, branch(0, 0));
  if (!parts.Opens(scores)) return {};
  Values sequences;
  for (int64_t sequence = 0; sequence < batch; ++sequence) {
    Values branches;
    for (int64_t head = 0; head < heads; ++head) branches.push_back(parts.Take(result, branch(sequence, head)));
    sequences.push_back(Concat(std::move(branches), -1));
  }
  // The model's own merging of the heads cancels this transpose.
  Value merged = Reshape(Concat(std::move(sequences), 0), {batch, queries, heads, result.dim(-1)});
  return Reshape(Transpose(merged, {0, 2, 1, 3}), result.shape());
}

}  // namespace

Rewrite SplitHeads() { return {"split_heads", {kMatMul}, Split}; }

}  // namespace hb
