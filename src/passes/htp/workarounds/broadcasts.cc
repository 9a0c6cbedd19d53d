// Workarounds for arithmetic whose broadcasting HTP's compiler misjudges.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;

bool IsTiled(Value x) {
  while (x.is(kConvert) || x.is(kQuantize) || x.is(kDequantize) || x.is(kCast)) x = x.input(0);
  return x.is(kTile);
}

// HTP's compiler leaves the work of a Tile to the broadcasting of the arithmetic after it. If it does that for both
// operands, nothing is broadcast, and most of the result stays unwritten. A Fence keeps one Tile.
Value KeepOneTile(Value node) {
  if (!IsTiled(node.input(0)) || !IsTiled(node.input(1)) || !IsFloatOrQuantized(node.input(0))) return {};
  return CloneWith(node, {Fence(node.input(0)), node.input(1)});
}

// HTP's quantized Max or Min of a tiled tensor with itself is wrong even then, and changes no value.
Value DropExtremeOfEquals(Value node) {
  Value x = node.input(0);
  if (x != node.input(1) || !x.quant() || !node.quant()) return {};
  return x.type().element() == node.type().element() ? x : Requantize(x, node.type().element());
}

// In a product of a batch of rows with one number for each, HTP can give every row the first one's number, if the rows
// have one channel. The product of a matrix and a column is safe.
Value ScaleRowsOfMatrix(Value node) {
  if (node.rank() != 4 || node.dim(0) == 1 || node.dim(2) == 1 || node.count() != node.dim(0) * node.dim(2)) return {};
  for (int side = 0; side < 2; ++side) {
    Value rows = node.input(side), factors = node.input(1 - side);
    if (rows.shape() != node.shape() || factors.shape() != Shape{node.dim(0), 1, 1, 1}) continue;
    return Reshape(CloneWith(node, {Reshape(rows, {node.dim(0), node.dim(2)}), Reshape(factors, {node.dim(0), 1})}),
                   node.shape());
  }
  return {};
}

// HTP gets a quantized sum of a column and a row wrong if a Reshape then moves its rows to the height of an image. A
// Fence keeps the Reshape apart.
Value FenceAfterOuterSum(Value node) {
  Value x = node.input(0);
  if (!x.quant() || !Has(x.op(), kElementwise) || x->inputs.size() != 2 || node.rank() != 4) return {};
  const bool is_outer = x.input(0).count() < x.count() && x.input(1).count() < x.count();
  return is_outer ? CloneWith(node, {Fence(x)}) : Value();
}

}  // namespace

Rewrites AvoidHtpBroadcastFaults() {
  return {{"drop_extreme_of_equals", {kMin, kMax}, DropExtremeOfEquals},
          {"keep_one_tile", {kAdd, kSub, kMul, kDiv, kMin, kMax}, KeepOneTile},
          {"fence_after_outer_sum", {kReshape}, FenceAfterOuterSum},
          {"scale_rows_of_matrix", {kMul}, ScaleRowsOfMatrix}};
}

}  // namespace hb
