#include "backends/common/attention.h"

#include "ir/op_table.h"
#include "ir/ops.h"

namespace hb::backend {
namespace {

constexpr size_t kMaxChain = 12;

bool IsPlainMatMul(Value node) {
  return node.is(Op::kMatMul) && node->inputs.size() == 2 && !node.attrs().Int(AttrKey::kTransposeA) &&
         IsFloat(node.dtype()) && !node.input(0).quant() && !node.input(1).quant();
}

// Walks up from `value`, through elementwise nodes that have one user each, to a node of kind `op`. Returns that node
// and appends the elementwise ones to `chain` in execution order. Returns null if there is no such path.
Value FindChainStart(Value value, Op op, const std::function<bool(Value)>& can_fuse, Values& chain, size_t depth = 0) {
  if (value->uses != 1) return {};
  if (value.is(op) || (op == Op::kSoftmax && value.is(Op::kWindowSoftmax))) return value;
  if (depth == kMaxChain || !Has(value.op(), kElementwise) || !can_fuse(value)) return {};
  for (Value input : value->inputs) {
    if (input.shape() != value.shape()) continue;
    if (Value top = FindChainStart(input, op, can_fuse, chain, depth + 1)) {
      chain.push_back(value);
      return top;
    }
  }
  return {};
}

// Whether `node` is Select(IsNan(softmax), 0, softmax), and nothing else reads the softmax or the test.
bool IsNanGuard(Value node) {
  if (!node.is(Op::kSelect) || node->uses != 1) return false;
  const Value test = node.input(0), softmax = node.input(2);
  return softmax.is(Op::kSoftmax) && softmax->uses == 2 && softmax.type() == node.type() && test.is(Op::kIsNan) &&
         test->uses == 1 && test.input(0) == softmax && ScalarOf(node.input(1)) == 0;
}

// If `value` multiplies or divides by a scalar constant, folds that scalar into the attention's scale and returns the
// other operand. Otherwise returns `value`.
Value PeelScale(Value value, Attention& attention) {
  if (value->uses != 1 || value.quant() || !(value.is(Op::kMul) || value.is(Op::kDiv))) return value;
  for (int side = value.is(Op::kDiv); side < 2; ++side) {
    const Value rest = value.input(1 - side);
    const std::optional<double> factor = ScalarOf(value.input(side));
    if (!factor || rest.type() != value.type()) continue;
    attention.scale *= value.is(Op::kMul) ? *factor : 1 / *factor;
    attention.absorbed.push_back(value);
    return rest;
  }
  return value;
}

bool SwapsLastAxes(Value node) {
  if (!node.is(Op::kTranspose)) return false;
  const Ints& perm = node.attrs().List(AttrKey::kPerm);
  const int rank = node.rank();
  return perm[rank - 1] == rank - 2 && perm[rank - 2] == rank - 1 && std::is_sorted(perm.begin(), perm.end() - 1);
}

// Grouped-query attention repeats each head of its keys and values by Reshape(Tile([..., heads, 1, rows, columns])).
// This absorbs those two nodes, so that a kernel can read the heads in place.
void PeelRepeats(AttentionOperand& operand, Attention& attention) {
  const Value merged = operand.source;
  if (!merged.is(Op::kReshape) || merged->uses != 1 || merged.rank() < 3) return;
  const Value tiled = merged.input(0);
  if (!tiled.is(Op::kTile) || tiled->uses != 1 || tiled.rank() != merged.rank() + 1) return;
  const Value single = tiled.input(0);
  const int64_t repeats = tiled.dim(-3);
  if (single.dim(-3) != 1 || single.count() * repeats != tiled.count() || tiled.dim(-1) != merged.dim(-1) ||
      tiled.dim(-2) != merged.dim(-2) || tiled.dim(-4) * repeats != merged.dim(-3) || merged.quant()) {
    return;
  }
  if (repeats == 1 || !std::equal(merged.shape().begin(), merged.shape().end() - 3, tiled.shape().begin())) return;
  attention.absorbed.insert(attention.absorbed.end(), {merged, tiled});
  operand.source = single;
  operand.repeats = repeats;
}

}  // namespace

std::optional<Attention> MatchAttention(Value result, const std::function<bool(Value)>& can_fuse, NanGuard nan_guard) {
  if (!IsPlainMatMul(result) || result.input(1).is_constant()) return std::nullopt;
  Attention found;
  const Value weights = result.input(0);
  found.zeroes_nan = nan_guard == NanGuard::kSupported && IsNanGuard(weights);
  if (found.zeroes_nan) found.absorbed = {weights, weights.input(0)};
  found.softmax =
      found.zeroes_nan ? weights.input(2) : FindChainStart(weights, Op::kSoftmax, can_fuse, found.post_softmax);
  if (!found.softmax) return std::nullopt;
  if (found.softmax.is(Op::kSoftmax) && found.softmax.attrs().Int(AttrKey::kAxis) != found.softmax.rank() - 1) {
    return std::nullopt;
  }
  if (found.softmax.attrs().Int(AttrKey::kZeroIfHidden) && !found.post_softmax.empty()) return std::nullopt;
  if (result.rank() != found.softmax.rank() ||
      result.count() / result.dim(-1) != found.softmax.count() / found.softmax.dim(-1)) {
    return std::nullopt;
  }
  found.scores = FindChainStart(found.softmax.input(0), Op::kMatMul, can_fuse, found.pre_softmax);
  if (!IsPlainMatMul(found.scores)) return std::nullopt;

  const Value matmul = found.scores;
  if (!found.pre_softmax.empty() && PeelScale(found.pre_softmax[0], found) != found.pre_softmax[0]) {
    found.scores = found.pre_softmax[0];
    found.pre_softmax.erase(found.pre_softmax.begin());
  }
  found.absorbed.push_back(matmul);
  found.absorbed.push_back(found.softmax);
  for (const Values* chain : {&found.pre_softmax, &found.post_softmax}) {
    found.absorbed.insert(found.absorbed.end(), chain->begin(), chain->end());
  }

  found.queries = PeelScale(matmul.input(0), found);
  found.keys = {PeelScale(matmul.input(1), found), !matmul.attrs().Int(AttrKey::kTransposeB)};
  found.values = {result.input(1), result.attrs().Int(AttrKey::kTransposeB) != 0};
  if (found.keys.source->uses == 1 && SwapsLastAxes(found.keys.source)) {
    found.absorbed.push_back(found.keys.source);
    found.keys = {PeelScale(found.keys.source.input(0), found), !found.keys.transposed};
  }
  PeelRepeats(found.keys, found);
  PeelRepeats(found.values, found);
  return found;
}

}  // namespace hb::backend
