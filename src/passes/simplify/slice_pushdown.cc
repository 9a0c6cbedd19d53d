#include "passes/simplify/slice_pushdown.h"

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/rules.h"

namespace hb {
namespace {

using enum Op;
using enum Key;
using Boxes = std::vector<Box>;

// Bounds the search, and the depth of Take.
constexpr size_t kMaxOpen = 128;

bool IsWhole(const Box& box, Value value, int axis) { return box.end[axis] - box.begin[axis] == value.dim(axis); }

bool OnlyMoves(Value node) {
  return IsPlain(node, kReshape) || IsPlain(node, kTranspose) || IsPlain(node, kSlice) || IsPlain(node, kTile);
}

// Narrows the axes [first, last) of `box` to the flat run [begin, end) of their elements, if that is a box.
bool SetRun(Box& box, const Shape& shape, size_t first, size_t last, int64_t begin, int64_t end) {
  int64_t count = 1;
  for (size_t axis = first; axis < last; ++axis) {
    const int64_t stride = Product(shape, axis + 1, last);
    box.begin[axis] = begin / stride % shape[axis];
    box.end[axis] = (end - 1) / stride % shape[axis] + 1;
    if (box.end[axis] <= box.begin[axis] || (count > 1 && box.end[axis] - box.begin[axis] < shape[axis])) return false;
    count *= box.end[axis] - box.begin[axis];
  }
  return count == end - begin;
}

// The axes of the two shapes fall into groups of equal size, and the box must be one run of elements in each.
std::optional<Box> BeforeReshape(const Shape& from, const Shape& to, const Box& box) {
  Box source(from);
  for (size_t i = 0, j = 0; j < to.size();) {
    const size_t first = i;
    int64_t made = 1, size = 1, begin = 0, last = 0, count = 1;
    do {
      size *= to[j];
      begin = begin * to[j] + box.begin[j];
      last = last * to[j] + box.end[j] - 1;
      count *= box.end[j] - box.begin[j];
      ++j;
      while (made < size) made *= from[i++];
    } while (made != size);
    if (count != last + 1 - begin || !SetRun(source, from, first, i, begin, last + 1)) return std::nullopt;
  }
  return source;
}

// A cut along the last axis is made again on the part, so that the halves of a rotary embedding share one source.
bool KeepsLastCut(Value slice, const Box& box) { return IsWhole(box, slice, slice.rank() - 1); }

std::optional<Box> BeforeSlice(Value slice, const Box& box) {
  Box source(slice.input(0).shape());
  const Ints& ranges = slice.attrs().List(kRanges);
  for (int axis = 0; axis < slice.rank() - KeepsLastCut(slice, box); ++axis) {
    if (ranges[3 * axis + 2] != 1) return std::nullopt;
    source = source.Cut(axis, ranges[3 * axis] + box.begin[axis], ranges[3 * axis] + box.end[axis]);
  }
  return source;
}

// The last `whole` axes of the operand are needed whole, and the others broadcast.
Box Broadcasting(Value operand, const Box& box, int whole = 0) {
  Box source(operand.shape());
  const size_t skipped = box.begin.size() - operand.rank();
  for (int axis = 0; axis < operand.rank() - whole; ++axis) {
    if (operand.dim(axis) > 1) source = source.Cut(axis, box.begin[axis + skipped], box.end[axis + skipped]);
  }
  return source;
}

std::optional<Box> BeforeMoving(Value node, const Box& box) {
  Value x = node.input(0);
  if (node.is(kReshape)) return BeforeReshape(x.shape(), node.shape(), box);
  if (node.is(kSlice)) return BeforeSlice(node, box);
  if (node.is(kTranspose)) {
    Box source = box;
    source.begin = Permute(box.begin, Inverse(node.attrs().List(kPerm)));
    source.end = Permute(box.end, Inverse(node.attrs().List(kPerm)));
    return source;
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1 && x.dim(axis) != node.dim(axis)) return std::nullopt;
  }
  return Broadcasting(x, box);
}

// What each operand must give. Null if the node cannot be computed in parts.
std::optional<Boxes> OperandBoxes(Value node, const Box& box) {
  const int rank = node.rank();
  if (rank == 0 || node->inputs.empty() || (node.input(0).quant() && node.input(0).quant()->per_axis()) ||
      (node.quant() && node.quant()->per_axis())) {
    return std::nullopt;
  }
  if (OnlyMoves(node)) {
    const std::optional<Box> source = BeforeMoving(node, box);
    return source ? std::optional(Boxes{*source}) : std::nullopt;
  }
  // Arithmetic is fastest on whole rows.
  if (!IsWhole(box, node, rank - 1)) return std::nullopt;
  Boxes boxes;
  for (Value input : node->inputs) boxes.emplace_back(input.shape());
  const bool is_norm = node.is(kLayerNorm) || node.is(kRmsNorm);
  const bool along_axis = node.is(kSoftmax) || node.is(kLogSoftmax) || node.is(kConcat);
  if (Has(node.op(), kElementwise) || (along_axis && IsWhole(box, node, static_cast<int>(node.attrs().Int(kAxis))))) {
    for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = Broadcasting(node.input(i), box);
    for (size_t i = 0; node.is(kConcat) && i < boxes.size(); ++i) {
      const int axis = static_cast<int>(node.attrs().Int(kAxis));
      boxes[i] = box.Cut(axis, 0, node.input(i).dim(axis));
    }
  } else if ((is_norm || node.attrs().Int(kKeepDims)) && node.attrs().List(kAxes) == Ints{rank - 1}) {
    boxes[0] = Broadcasting(node.input(0), box, 1);
  } else if (node.is(kMatMul)) {
    const int rows = node.input(0).rank() - (node.attrs().Int(kTransposeA) ? 1 : 2);
    boxes[0] = Broadcasting(node.input(0), box, 2).Cut(rows, box.begin[rank - 2], box.end[rank - 2]);
    boxes[1] = Broadcasting(node.input(1), box, 2);
    if (node.input(1).rank() > 2 && node.input(1).quant() && node.input(1).quant()->per_axis()) return std::nullopt;
  } else {
    return std::nullopt;
  }
  return boxes;
}

Ints RangesOf(const Box& box) {
  Ints ranges;
  for (size_t axis = 0; axis < box.begin.size(); ++axis)
    ranges.insert(ranges.end(), {box.begin[axis], box.end[axis], 1});
  return ranges;
}

Value Assemble(Value node, const Box& box, Values operands) {
  if (IsPlain(node, kReshape)) return Reshape(operands[0], box.shape());
  if (IsPlain(node, kTile)) return BroadcastTo(operands[0], box.shape());
  if (!IsPlain(node, kSlice)) return Remake(node, std::move(operands));
  if (!KeepsLastCut(node, box)) return operands[0];
  const Ints last = Part(node.attrs().List(kRanges), 3 * (node.rank() - 1));
  return Slice(operands[0], -1, last[0], last[1], last[2]);
}

// A model that reads one token of its result, as classifiers do, needs its last layer for that token alone.
Value NarrowToSlice(Value slice) {
  Value x = slice.input(0);
  if (x->uses > 1 || !IsPlain(slice, kSlice) || 2 * slice.count() > x.count()) return {};
  Box box(x.shape());
  const Ints& ranges = slice.attrs().List(kRanges);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (ranges[3 * axis + 2] != 1) return {};
    box = box.Cut(axis, ranges[3 * axis], ranges[3 * axis + 1]);
  }
  Parts parts(x, box);
  return parts.SavesWork() ? parts.Take(x, box) : Value();
}

}  // namespace

Box Box::Cut(int axis, int64_t first, int64_t last) const {
  Box box = *this;
  box.begin[axis] = first;
  box.end[axis] = last;
  return box;
}

Shape Box::shape() const {
  Shape sizes = end;
  for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] -= begin[axis];
  return sizes;
}

Parts::Parts(Value root, const Box& sample) {
  std::map<std::pair<int, Box>, int> requests;
  std::vector<std::pair<Value, Box>> ready{{root, sample}};
  while (!ready.empty() && open_.size() < kMaxOpen) {
    const auto [node, box] = std::move(ready.back());
    ready.pop_back();
    const std::optional<Boxes> boxes = OperandBoxes(node, box);
    if (!boxes) continue;
    open_.insert(node->id);
    saves_work_ = saves_work_ || !OnlyMoves(node);
    for (size_t i = 0; i < boxes->size(); ++i) {
      Value input = node.input(i);
      const Box& part = (*boxes)[i];
      if (part.shape() != input.shape() && ++requests[{input->id, part}] == input->uses)
        ready.emplace_back(input, part);
    }
  }
}

Value Parts::Take(Value value, const Box& box) {
  if (box.shape() == value.shape()) return value;
  if (const auto found = taken_.find({value->id, box}); found != taken_.end()) return found->second;
  // A part of what only moves values is no dearer from its source, even if the whole is needed elsewhere.
  const bool passes = Opens(value) || (OnlyMoves(value) && depth_ < 2 * kMaxOpen);
  const std::optional<Boxes> boxes = passes ? OperandBoxes(value, box) : std::nullopt;
  Values operands = value->inputs;
  ++depth_;
  for (size_t i = 0; boxes && i < operands.size(); ++i) operands[i] = Take(operands[i], (*boxes)[i]);
  --depth_;
  return taken_[{value->id, box}] = boxes ? Assemble(value, box, std::move(operands)) : Slice(value, RangesOf(box));
}

Rewrite NarrowToSlices() { return {"narrow_to_slice", {kSlice}, NarrowToSlice}; }

}  // namespace hb
