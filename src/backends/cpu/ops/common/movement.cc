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

void EmitPad(Value node, PlanBuilder& builder) {
  const auto fill = std::make_shared<uint64_t>();
  StoreElement(node.dtype(), fill.get(), 0, node.attrs().Real(AttrKey::kPadValue));
  Ints corner(node.rank());
  for (size_t axis = 0; axis < corner.size(); ++axis) corner[axis] = node.attrs().List(AttrKey::kPadAmount)[2 * axis];
  const View& source = builder.Read(node.input(0));
  AddPaddedCopy(builder, source, builder.Write(node, Layout::kAny), corner, builder.Keep(fill, fill.get()));
}

// A Gather on dense data of the shape [outer, size, `length` bytes], with `picks` indices into the middle axis.
struct GatherStep {
  Ref data, indices, output;
  DType index_type;
  int64_t outer, size, length, picks;

  void operator()(const Run& run) const {
    const void* all_indices = run.Get<std::byte>(indices);
    for (int64_t i = 0; i < picks; ++i) {
      const auto index = LoadElement<int64_t>(index_type, all_indices, i);
      if (index < -size || index >= size)
        Fail<InvalidArgument>("index {} is out of range for a size of {}", index, size);
    }
    const std::byte* from = run.Get<std::byte>(data);
    auto* to = run.Get<std::byte>(output);
    run.team.ForRanges(outer * picks, length / 4 + 8, [&](IndexRange range, Worker&) {
      constexpr int64_t kChunk = 64;
      int64_t chunk[kChunk];
      for (int64_t first = range.begin, count = 0; first < range.end; first += count) {
        count = std::min({kChunk, range.end - first, picks - first % picks});
        LoadElements(index_type, all_indices, first % picks, 1, count, chunk);
        const std::byte* array = from + first / picks * size * length;
        for (int64_t i = 0; i < count; ++i) {
          std::memcpy(to + (first + i) * length, array + (chunk[i] < 0 ? chunk[i] + size : chunk[i]) * length, length);
        }
      }
    });
  }
};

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
                                              : nullptr;
  if (!emit || !MovesRawValues(node)) return nullptr;
  return [node, emit](PlanBuilder& builder) { emit(node, builder); };
}

Emit SelectGather(Value node, Selection&) {
  if (!node.is(Op::kGather) || !MovesRawValues(node)) return nullptr;
  return [node](PlanBuilder& builder) {
    const Value data = node.input(0), indices = node.input(1);
    const Shape around = AroundAxis(data.shape(), static_cast<int>(node.attrs().Int(AttrKey::kAxis)));
    builder.AddStep("gather", GatherStep{builder.ReadDense(data), builder.ReadDense(indices),
                                         builder.Write(node, Layout::kDense).at, indices.dtype(), around[0], around[1],
                                         around[2] * static_cast<int64_t>(SizeOf(node.dtype())), indices.count()});
  };
}

}  // namespace hb::cpu
