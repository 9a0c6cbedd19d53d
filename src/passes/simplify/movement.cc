// Cancelling and merging operators that only move data.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/simplify/simplify.h"

namespace hb {
namespace {

using enum Op;

const Ints& PermOf(Value transpose) { return transpose.attrs().List(AttrKey::kPerm); }

// Moves a reshape in front of a transpose: Reshape(Transpose(x, perm), target) equals Transpose(Reshape(x,
// result.shape), result.perm), for an x of `shape`. Null if the reshape merges axes that only the transpose made
// neighbors.
std::optional<Transposition> Commute(const Shape& shape, const Ints& perm, const Shape& target) {
  const Transposition groups = Coalesce(shape, perm);
  if (groups.perm.empty()) return std::nullopt;
  std::vector<Ints> axes_of(groups.perm.size());  // the target's axes, by source group
  int64_t axis = 0;
  for (int64_t group : groups.perm) {
    int64_t size = 1;
    while (axis < std::ssize(target) && (size < groups.shape[group] || group == groups.perm.back())) {
      size *= target[axis];
      axes_of[group].push_back(axis++);
    }
    if (size != groups.shape[group]) return std::nullopt;
  }
  Ints order;
  for (const Ints& axes : axes_of) order = Join(std::move(order), axes);
  // A batch of one stays in front, where the operators around expect it.
  if (target[0] == 1) std::stable_partition(order.begin(), order.end(), [](int64_t at) { return at == 0; });
  return Transposition{Permute(target, order), Inverse(order)};
}

Value ReshapeFirst(Value reshape) {
  Value transpose = reshape.input(0);
  if (!KeepsQuant(reshape, kReshape) || !KeepsQuant(transpose, kTranspose)) return {};
  const auto moved = Commute(transpose.input(0).shape(), PermOf(transpose), reshape.shape());
  return moved ? Transpose(Reshape(transpose.input(0), moved->shape), moved->perm) : Value();
}

Value MergeReshapes(Value node) {
  if (!KeepsQuant(node, kReshape)) return {};
  Value inner = node.input(0);
  if (inner.shape() == node.shape()) return inner;
  if (inner.is(kReshape)) return KeepsQuant(inner, kReshape) ? Reshape(inner.input(0), node.shape()) : Value();
  return node.rank() <= inner.rank() && inner->uses == 1 ? ReshapeFirst(node) : Value();
}

Value MergeTransposes(Value node) {
  if (!KeepsQuant(node, kTranspose)) return {};
  Value inner = node.input(0);
  if (KeepsQuant(inner, kTranspose)) return Transpose(inner.input(0), Permute(PermOf(inner), PermOf(node)));
  if (!MovesData(inner.shape(), PermOf(node))) return Reshape(inner, node.shape());
  if (!KeepsQuant(inner, kReshape) || !KeepsQuant(inner.input(0), kTranspose)) return {};
  if (Value moved = ReshapeFirst(inner); moved.is(kTranspose)) {
    return Transpose(moved.input(0), Permute(PermOf(moved), PermOf(node)));
  }
  // The reshape cannot move in front of the first transpose, so try to move this transpose in front of the reshape.
  Value first = inner.input(0);
  const auto moved = Commute(node.shape(), Inverse(PermOf(node)), first.shape());
  if (!moved) return {};
  return Reshape(Transpose(first.input(0), Permute(PermOf(first), Inverse(moved->perm))), node.shape());
}

Value GatherToSlice(Value node) {
  Value x = node.input(0), indices = node.input(1);
  const int axis = static_cast<int>(node.attrs().Int(AttrKey::kAxis));
  if (!KeepsQuant(node, kGather) || !indices.is_constant() || indices.count() > 4096) return {};
  const Ints picks = ReadInts(indices);
  const int64_t first = picks[0] < 0 ? picks[0] + x.dim(axis) : picks[0];
  if (first < 0 || first > x.dim(axis) - std::ssize(picks) || picks != Iota(picks[0], picks[0] + std::ssize(picks))) {
    return {};
  }
  return Reshape(Slice(x, axis, first, first + std::ssize(picks)), node.shape());
}

Value DropResize(Value node) { return node.type() == node.input(0).type() ? node.input(0) : Value(); }

// Elementwise operators broadcast by themselves, so an operand needs no Tile that only repeats axes of size one.
Value DropBroadcast(Value node) {
  for (size_t i = 0; i < node->inputs.size(); ++i) {
    Value tile = node.input(i);
    if (!KeepsQuant(tile, kTile)) continue;
    bool only_ones = true;
    for (int axis = 0; axis < tile.rank(); ++axis) {
      only_ones = only_ones && (tile.input(0).dim(axis) == 1 || tile.input(0).dim(axis) == tile.dim(axis));
    }
    if (!only_ones || (node.quant() && node.quant()->per_axis())) continue;
    Values inputs = node->inputs;
    inputs[i] = tile.input(0);
    return BroadcastTo(CloneWith(node, std::move(inputs)), node.shape());
  }
  return {};
}

}  // namespace

Rewrites SimplifyMovement() {
  return {{"merge_reshapes", {kReshape}, MergeReshapes},
          {"merge_transposes", {kTranspose}, MergeTransposes},
          {"gather_to_slice", {kGather}, GatherToSlice},
          {"drop_resize", {kResizeBilinear}, DropResize},
          {"drop_broadcast", OpsWith(kElementwise), DropBroadcast}};
}

}  // namespace hb
