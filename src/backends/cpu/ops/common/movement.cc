// The operators that only move data. Most become views and cost no step. The rest become copies.
#include <cstring>

#include "backends/cpu/ops/common/selectors.h"
#include "backends/cpu/plan/copy.h"
#include "base/error.h"
#include "ir/elements.h"
#include "ir/op_table.h"

namespace hb::cpu {
namespace {

void EmitReshape(Value node, PlanBuilder& builder) {
  std::optional<View> view = Reshaped(builder.Read(node.input(0)), node.shape());
  if (!view) view = Reshaped(builder.Read(node.input(0), Layout::kDense), node.shape());
  builder.Alias(node, std::move(*view));
}

void EmitTranspose(Value node, PlanBuilder& builder) {
  builder.Alias(node, Permuted(builder.Read(node.input(0)), node.attrs().List(AttrKey::kPerm)));
}

void EmitSlice(Value node, PlanBuilder& builder) {
  const Ints& ranges = node.attrs().List(AttrKey::kRanges);
  View view = builder.Read(node.input(0));
  for (int axis = 0; axis < node.rank(); ++axis) {
    const int64_t begin = ranges[3 * axis], step = ranges[3 * axis + 2];
    if (node.dim(axis) != view.shape[axis] || step < 0) view = Sliced(view, axis, begin, node.dim(axis), step);
  }
  builder.Alias(node, std::move(view));
}

void EmitTile(Value node, PlanBuilder& builder) {
  const View& source = builder.Read(node.input(0));
  View split{{}, source.at, source.element_size};
  for (int axis = 0; axis < node.rank(); ++axis) {
    split.shape.insert(split.shape.end(), {node.dim(axis) / source.shape[axis], source.shape[axis]});
    split.strides.insert(split.strides.end(), {0, source.strides[axis]});
  }
  if (auto broadcast = Reshaped(split, node.shape())) return builder.Alias(node, std::move(*broadcast));
  AddCopy(builder, split, *Reshaped(builder.Write(node, Layout::kAny), split.shape));
}

void EmitConcat(Value node, PlanBuilder& builder) {
  const int axis = static_cast<int>(node.attrs().Int(AttrKey::kAxis));
  const View& whole = builder.Write(node, Layout::kAny);
  int64_t begin = 0;
  for (Value part : node->inputs) {
    AddCopy(builder, builder.Read(part), Sliced(whole, axis, begin, part.dim(axis)));
    begin += part.dim(axis);
  }
}

// Whether `node` pads with its operand's own elements, and needs to mirror them at most once.
bool PadsByCopying(Value node) {
  const int64_t scheme = node.attrs().Int(AttrKey::kScheme);
  if (!node.is(Op::kPad) || scheme == kPadConstant) return false;
  const Ints& pads = node.attrs().List(AttrKey::kPadAmount);
  for (int i = 0; i < std::ssize(pads) && scheme != kPadEdge; ++i) {
    if (pads[i] + (scheme == kPadReflect) > node.input(0).dim(i / 2)) return false;
  }
  return true;
}

// Each axis in turn copies its borders from the part of the result that is filled by then.
void EmitCopiedPad(Value node, PlanBuilder& builder) {
  const View& source = builder.Read(node.input(0));
  const Ints& pads = node.attrs().List(AttrKey::kPadAmount);
  std::vector<View> parts{builder.Write(node, Layout::kAny)};  // parts[i] lacks the borders of the first i axes
  for (int axis = 0; axis < node.rank(); ++axis) {
    parts.push_back(Sliced(parts.back(), axis, pads[2 * axis], source.shape[axis]));
  }
  AddCopy(builder, source, parts.back());
  const int64_t scheme = node.attrs().Int(AttrKey::kScheme);
  const int64_t step = scheme == kPadEdge ? 0 : -1, gap = scheme == kPadReflect;
  for (int axis = node.rank() - 1; axis >= 0; --axis) {
    const int64_t before = pads[2 * axis], after = pads[2 * axis + 1], size = source.shape[axis];
    const View &filled = parts[axis + 1], &wider = parts[axis];
    AddCopy(builder, Sliced(filled, axis, (1 - before - gap) * step, before, step), Sliced(wider, axis, 0, before));
    AddCopy(builder, Sliced(filled, axis, size - 1 - gap, after, step), Sliced(wider, axis, before + size, after));
  }
}

void EmitPad(Value node, PlanBuilder& builder) {
  const auto fill = std::make_shared<uint64_t>();
  StoreElement(node.dtype(), fill.get(), 0, node.attrs().Real(AttrKey::kPadValue));
  Ints corner(node.rank());
  for (size_t axis = 0; axis < corner.size(); ++axis) corner[axis] = node.attrs().List(AttrKey::kPadAmount)[2 * axis];
  const View& source = builder.Read(node.input(0));
  AddPaddedCopy(builder, source, builder.Write(node, Layout::kAny), corner, builder.Keep(fill, fill.get()));
}

// A Gather on dense data of the shape [outer, size, `length` bytes], with `picks` indices into the middle axis. For a
// GatherElements along the last axis, each of the outer slices has indices of its own.
struct GatherStep {
  static constexpr int64_t kChunk = 128;
  Ref data, indices, output;
  DType index_type;
  int64_t outer, size, length, picks;
  bool shares_indices;

  void Check(const void* all_indices) const {
    int64_t chunk[kChunk];
    for (int64_t first = 0, end = shares_indices ? picks : outer * picks; first < end; first += kChunk) {
      const int64_t count = std::min(kChunk, end - first);
      LoadElements(index_type, all_indices, first, 1, count, chunk);
      for (const int64_t index : std::span(chunk, count)) {
        if (index < -size || index >= size)
          Fail<InvalidArgument>("index {} is out of range for a size of {}", index, size);
      }
    }
  }

  void operator()(const Run& run) const {
    const void* all_indices = run.Get<std::byte>(indices);
    Check(all_indices);
    const std::byte* from = run.Get<std::byte>(data);
    auto* to = run.Get<std::byte>(output);
    run.team.ForRanges(outer * picks, length / 4 + 8, [&](IndexRange range, Worker&) {
      int64_t chunk[kChunk];
      for (int64_t first = range.begin, count = 0; first < range.end; first += count) {
        count = std::min({kChunk, range.end - first, picks - first % picks});
        LoadElements(index_type, all_indices, shares_indices ? first % picks : first, 1, count, chunk);
        const auto copy = [&, array = from + first / picks * size * length](auto bytes) {
          for (int64_t i = 0; i < count; ++i) {
            std::memcpy(to + (first + i) * bytes, array + (chunk[i] < 0 ? chunk[i] + size : chunk[i]) * bytes, bytes);
          }
        };
        // With a constant length, memcpy is one instruction.
        length == 4 ? copy(std::integral_constant<int64_t, 4>()) : copy(length);
      }
    });
  }
};

// Whether `node` is a GatherElements that picks from every row of its data.
bool GathersInRows(Value node) {
  return node.is(Op::kGatherElements) && node.attrs().Int(AttrKey::kAxis) == node.rank() - 1 &&
         node.shape() == With(node.input(0).shape(), node.rank() - 1, node.dim(-1));
}

// Whether `node` is a Gather that repeats each slice a whole number of times, as a nearest resize does along one axis.
bool RepeatsSlices(Value node) {
  if (!node.is(Op::kGather) || !MovesRawValues(node) || !node.input(1).is_constant() || node.input(1).rank() != 1) {
    return false;
  }
  const int64_t size = node.input(0).dim(static_cast<int>(node.attrs().Int(AttrKey::kAxis)));
  if (size == 0 || node.input(1).count() % size != 0) return false;
  const Ints indices = ReadInts(node.input(1));
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] != i / (std::ssize(indices) / size)) return false;
  }
  return true;
}

// Makes `node` from `source` by one copy, in which each axis is followed by one that only repeats.
void EmitRepeats(Value node, Value source, PlanBuilder& builder) {
  const View& view = builder.Read(source);
  View split{{}, view.at, view.element_size};
  for (int axis = 0; axis < node.rank(); ++axis) {
    split.shape.insert(split.shape.end(), {view.shape[axis], node.dim(axis) / view.shape[axis]});
    split.strides.insert(split.strides.end(), {view.strides[axis], 0});
  }
  AddCopy(builder, split, *Reshaped(builder.Write(node, Layout::kAny), split.shape));
}

}  // namespace

bool MovesRawValues(Value node) {
  const auto same = [&](Value input) { return input.type().element() == node.type().element(); };
  const bool per_axis = node.quant() && node.quant()->per_axis();
  if (node.is(Op::kConcat)) return std::all_of(node->inputs.begin(), node->inputs.end(), same);
  if (node.is(Op::kPad)) return !node.quant() && same(node.input(0));
  if (per_axis && (node.is(Op::kReshape) || node.is(Op::kTranspose))) return true;
  return Has(node.op(), kMovesValues) && !node.is(Op::kMaxPool) && same(node.input(0));
}

Emit SelectMovement(Value node, Selection&) {
  const bool fills = node.is(Op::kPad) && node.attrs().Int(AttrKey::kScheme) == kPadConstant;
  const auto emit = node.is(Op::kReshape)     ? EmitReshape
                    : node.is(Op::kTranspose) ? EmitTranspose
                    : node.is(Op::kSlice)     ? EmitSlice
                    : node.is(Op::kTile)      ? EmitTile
                    : node.is(Op::kConcat)    ? EmitConcat
                    : fills                   ? EmitPad
                    : PadsByCopying(node)     ? EmitCopiedPad
                                              : nullptr;
  if (!emit || !MovesRawValues(node)) return nullptr;
  return [node, emit](PlanBuilder& builder) { emit(node, builder); };
}

Emit SelectGather(Value node, Selection& selection) {
  if (!(node.is(Op::kGather) || GathersInRows(node)) || !MovesRawValues(node)) return nullptr;
  if (RepeatsSlices(node)) {
    Value source = node.input(0);
    for (; source->uses == 1 && RepeatsSlices(source); source = source.input(0)) selection.absorbed.push_back(source);
    return [node, source](PlanBuilder& builder) { EmitRepeats(node, source, builder); };
  }
  return [node](PlanBuilder& builder) {
    const Value data = node.input(0), indices = node.input(1);
    const Shape around = AroundAxis(data.shape(), static_cast<int>(node.attrs().Int(AttrKey::kAxis)));
    builder.AddStep("gather", GatherStep{builder.ReadDense(data), builder.ReadDense(indices),
                                         builder.Write(node, Layout::kDense).at, indices.dtype(), around[0], around[1],
                                         around[2] * static_cast<int64_t>(SizeOf(node.dtype())),
                                         node.is(Op::kGather) ? indices.count() : node.dim(-1), node.is(Op::kGather)});
  };
}

}  // namespace hb::cpu
