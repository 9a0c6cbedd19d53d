#include "passes/simplify/slice_pushdown.h"

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/simplify/simplify.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;
using Boxes = std::vector<SliceBounds>;

// The most nodes that are opened. It limits the search, and the depth of Take's recursion.
constexpr size_t kMaxOpen = 128;

bool IsWhole(const SliceBounds& bounds, Value value, int axis) {
  return bounds.end[axis] - bounds.begin[axis] == value.dim(axis);
}

bool IsDataMovement(Value node) {
  return KeepsQuant(node, kReshape) || KeepsQuant(node, kTranspose) || KeepsQuant(node, kSlice) ||
         KeepsQuant(node, kTile);
}

// Narrows the axes [first, last) of `bounds` to the elements [begin, end) of those axes, counted in row-major order.
// Returns false if those elements do not form a slice.
bool SetRun(SliceBounds& bounds, const Shape& shape, size_t first, size_t last, int64_t begin, int64_t end) {
  int64_t count = 1;
  for (size_t axis = first; axis < last; ++axis) {
    const int64_t stride = Product(shape, axis + 1, last);
    bounds.begin[axis] = begin / stride % shape[axis];
    bounds.end[axis] = (end - 1) / stride % shape[axis] + 1;
    if (bounds.end[axis] <= bounds.begin[axis] || (count > 1 && bounds.end[axis] - bounds.begin[axis] < shape[axis]))
      return false;
    count *= bounds.end[axis] - bounds.begin[axis];
  }
  return count == end - begin;
}

// The slice of a Reshape's operand that holds the slice `bounds` of its result, or null if there is none. The axes of
// the two shapes fall into groups of equal size, and in each group the slice must be one contiguous run of elements.
std::optional<SliceBounds> BeforeReshape(const Shape& from, const Shape& to, const SliceBounds& bounds) {
  SliceBounds source(from);
  for (size_t i = 0, j = 0; j < to.size();) {
    const size_t first = i;
    int64_t made = 1, size = 1, begin = 0, last = 0, count = 1;
    do {
      size *= to[j];
      begin = begin * to[j] + bounds.begin[j];
      last = last * to[j] + bounds.end[j] - 1;
      count *= bounds.end[j] - bounds.begin[j];
      ++j;
      while (made < size) made *= from[i++];
    } while (made != size);
    if (count != last + 1 - begin || !SetRun(source, from, first, i, begin, last + 1)) return std::nullopt;
  }
  return source;
}

// Whether a Slice's cut along the last axis is left in place, and only the other axes are pushed down. That way the two
// halves of a rotary embedding still share one source.
bool KeepsLastCut(Value slice, const SliceBounds& bounds) { return IsWhole(bounds, slice, slice.rank() - 1); }

std::optional<SliceBounds> BeforeSlice(Value slice, const SliceBounds& bounds) {
  SliceBounds source(slice.input(0).shape());
  const Ints& ranges = slice.attrs().List(kRanges);
  for (int axis = 0; axis < slice.rank() - KeepsLastCut(slice, bounds); ++axis) {
    if (ranges[3 * axis + 2] != 1) return std::nullopt;
    source = source.Cut(axis, ranges[3 * axis] + bounds.begin[axis], ranges[3 * axis] + bounds.end[axis]);
  }
  return source;
}

// The slice of a broadcast operand that the slice `bounds` of the result reads. The operand's last `whole` axes are
// needed in full.
SliceBounds Broadcasting(Value operand, const SliceBounds& bounds, int whole = 0) {
  SliceBounds source(operand.shape());
  const size_t skipped = bounds.begin.size() - operand.rank();
  for (int axis = 0; axis < operand.rank() - whole; ++axis) {
    if (operand.dim(axis) > 1) source = source.Cut(axis, bounds.begin[axis + skipped], bounds.end[axis + skipped]);
  }
  return source;
}

std::optional<SliceBounds> BeforeMoving(Value node, const SliceBounds& bounds) {
  Value x = node.input(0);
  if (node.is(kReshape)) return BeforeReshape(x.shape(), node.shape(), bounds);
  if (node.is(kSlice)) return BeforeSlice(node, bounds);
  if (node.is(kTranspose)) {
    SliceBounds source = bounds;
    source.begin = Permute(bounds.begin, Inverse(node.attrs().List(kPerm)));
    source.end = Permute(bounds.end, Inverse(node.attrs().List(kPerm)));
    return source;
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1 && x.dim(axis) != node.dim(axis)) return std::nullopt;
  }
  return Broadcasting(x, bounds);
}

// The slice of each operand that the slice `bounds` of `node` needs. Null if the node cannot be computed in slices.
std::optional<Boxes> OperandBounds(Value node, const SliceBounds& bounds) {
  const int rank = node.rank();
  if (rank == 0 || node->inputs.empty() || (node.input(0).quant() && node.input(0).quant()->per_axis()) ||
      (node.quant() && node.quant()->per_axis())) {
    return std::nullopt;
  }
  if (IsDataMovement(node)) {
    const std::optional<SliceBounds> source = BeforeMoving(node, bounds);
    return source ? std::optional(Boxes{*source}) : std::nullopt;
  }
  // Arithmetic is fastest on whole rows.
  if (!IsWhole(bounds, node, rank - 1)) return std::nullopt;
  Boxes boxes;
  for (Value input : node->inputs) boxes.emplace_back(input.shape());
  const bool is_norm = node.is(kLayerNorm) || node.is(kRmsNorm);
  const bool along_axis = node.is(kSoftmax) || node.is(kLogSoftmax) || node.is(kConcat);
  if (Has(node.op(), kElementwise) ||
      (along_axis && IsWhole(bounds, node, static_cast<int>(node.attrs().Int(kAxis))))) {
    for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = Broadcasting(node.input(i), bounds);
    for (size_t i = 0; node.is(kConcat) && i < boxes.size(); ++i) {
      const int axis = static_cast<int>(node.attrs().Int(kAxis));
      boxes[i] = bounds.Cut(axis, 0, node.input(i).dim(axis));
    }
  } else if ((is_norm || node.attrs().Int(kKeepDims)) && node.attrs().List(kAxes) == Ints{rank - 1}) {
    boxes[0] = Broadcasting(node.input(0), bounds, 1);
  } else if (node.is(kMatMul)) {
    const int rows = node.input(0).rank() - (node.attrs().Int(kTransposeA) ? 1 : 2);
    boxes[0] = Broadcasting(node.input(0), bounds, 2).Cut(rows, bounds.begin[rank - 2], bounds.end[rank - 2]);
    boxes[1] = Broadcasting(node.input(1), bounds, 2);
    if (node.input(1).rank() > 2 && node.input(1).quant() && node.input(1).quant()->per_axis()) return std::nullopt;
  } else {
    return std::nullopt;
  }
  return boxes;
}

Ints RangesOf(const SliceBounds& bounds) {
  Ints ranges;
  for (size_t axis = 0; axis < bounds.begin.size(); ++axis)
    ranges.insert(ranges.end(), {bounds.begin[axis], bounds.end[axis], 1});
  return ranges;
}

// The slice `bounds` of `node`, made from the slices of its operands.
Value Assemble(Value node, const SliceBounds& bounds, Values operands) {
  if (KeepsQuant(node, kReshape)) return Reshape(operands[0], bounds.shape());
  if (KeepsQuant(node, kTile)) return BroadcastTo(operands[0], bounds.shape());
  if (!KeepsQuant(node, kSlice)) return CloneWith(node, std::move(operands));
  if (!KeepsLastCut(node, bounds)) return operands[0];
  const Ints last = Part(node.attrs().List(kRanges), 3 * (node.rank() - 1));
  return Slice(operands[0], -1, last[0], last[1], last[2]);
}

// A model that reads one token of its result, as classifiers do, needs its last layer for that token alone.
Value NarrowToSlice(Value slice) {
  Value x = slice.input(0);
  if (x->uses > 1 || !KeepsQuant(slice, kSlice) || 2 * slice.count() > x.count()) return {};
  SliceBounds bounds(x.shape());
  const Ints& ranges = slice.attrs().List(kRanges);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (ranges[3 * axis + 2] != 1) return {};
    bounds = bounds.Cut(axis, ranges[3 * axis], ranges[3 * axis + 1]);
  }
  SlicePushdown parts(x, bounds);
  return parts.SavesWork() ? parts.Take(x, bounds) : Value();
}

}  // namespace

SliceBounds SliceBounds::Cut(int axis, int64_t first, int64_t last) const {
  SliceBounds bounds = *this;
  bounds.begin[axis] = first;
  bounds.end[axis] = last;
  return bounds;
}

Shape SliceBounds::shape() const {
  Shape sizes = end;
  for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] -= begin[axis];
  return sizes;
}

SlicePushdown::SlicePushdown(Value root, const SliceBounds& sample) {
  std::map<std::pair<int, SliceBounds>, int> requests;
  std::vector<std::pair<Value, SliceBounds>> ready{{root, sample}};
  while (!ready.empty() && open_.size() < kMaxOpen) {
    const auto [node, bounds] = std::move(ready.back());
    ready.pop_back();
    const std::optional<Boxes> boxes = OperandBounds(node, bounds);
    if (!boxes) continue;
    open_.insert(node->id);
    saves_work_ = saves_work_ || !IsDataMovement(node);
    for (size_t i = 0; i < boxes->size(); ++i) {
      Value input = node.input(i);
      const SliceBounds& part = (*boxes)[i];
      if (part.shape() != input.shape() && ++requests[{input->id, part}] == input->uses)
        ready.emplace_back(input, part);
    }
  }
}

Value SlicePushdown::Take(Value value, const SliceBounds& bounds) {
  if (bounds.shape() == value.shape()) return value;
  if (const auto found = taken_.find({value->id, bounds}); found != taken_.end()) return found->second;
  // A slice of a node that only moves values costs no more when it is taken from that node's source, even if the whole
  // node is needed elsewhere.
  const bool passes = Opens(value) || (IsDataMovement(value) && depth_ < 2 * kMaxOpen);
  const std::optional<Boxes> boxes = passes ? OperandBounds(value, bounds) : std::nullopt;
  Values operands = value->inputs;
  ++depth_;
  for (size_t i = 0; boxes && i < operands.size(); ++i) operands[i] = Take(operands[i], (*boxes)[i]);
  --depth_;
  return taken_[{value->id, bounds}] =
             boxes ? Assemble(value, bounds, std::move(operands)) : Slice(value, RangesOf(bounds));
}

Rewrite NarrowToSlices() { return {"narrow_to_slice", {kSlice}, NarrowToSlice}; }

}  // namespace hb
