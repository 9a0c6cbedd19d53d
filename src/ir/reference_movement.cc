// The reference kernels that move data: transposes, slices, padding, gathers and scatters.
#include <cstring>

#include "base/error.h"
#include "ir/elements.h"
#include "ir/reference.h"
#include "ir/shape.h"

namespace hb {

int64_t PaddedSource(int64_t index, int64_t size, PadScheme scheme) {
  if (scheme == kPadEdge || size == 1) return std::clamp<int64_t>(index, 0, size - 1);
  const int64_t period = scheme == kPadReflect ? 2 * size - 2 : 2 * size;
  const int64_t place = (index % period + period) % period;
  return place < size ? place : period - place - (scheme == kPadSymmetric);
}

namespace reference {
namespace {

using enum AttrKey;

const std::byte* At(const void* data, int64_t offset) { return static_cast<const std::byte*>(data) + offset; }
std::byte* At(void* data, int64_t offset) { return static_cast<std::byte*>(data) + offset; }

void CopyOut(const Call& call, const void* source, const Ints& strides, void* out) {
  CopyStrided(call.output.shape, SizeOf(call.output.dtype), source, strides, out, StridesOf(call.output.shape));
}

// Reads element `position` of input 1 as an index into an axis of `size`. Throws if it is out of range.
int64_t IndexAt(const Call& call, Inputs in, int64_t position, int64_t size) {
  const auto index = LoadElement<int64_t>(call.inputs[1].dtype, in[1], position);
  if (index < -size || index >= size) Fail<InvalidArgument>("index {} is out of range for a size of {}", index, size);
  return index < 0 ? index + size : index;
}

// Calls visit(position in the indices, position in the data) for GatherElements and ScatterElements.
void ForEachElementIndex(const Call& call, Inputs in, auto visit) {
  const Shape& data = call.inputs[0].shape;
  const int axis = static_cast<int>(call.attrs.Int(kAxis));
  const Ints strides = StridesOf(data);
  int64_t position = 0;
  ForEachRow<1>(call.inputs[1].shape, {With(strides, axis, 0)}, [&](const auto& at, int64_t length, const auto& step) {
    for (int64_t i = 0; i < length; ++i, ++position) {
      visit(position, at[0] + i * step[0] + IndexAt(call, in, position, data[axis]) * strides[axis]);
    }
  });
}

// Calls visit(position of a slice among the picked ones, its position in the data, its length), all in elements.
void ForEachSlice(const Call& call, Inputs in, auto visit) {
  const Shape &data = call.inputs[0].shape, &indices = call.inputs[1].shape;
  const int64_t batch_rank = call.attrs.Int(kBatchDims), depth = indices.back();
  const int64_t count = Product(indices, 0, indices.size() - 1), length = Product(data, batch_rank + depth);
  const int64_t per_batch = Product(indices, batch_rank, indices.size() - 1);
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = i / per_batch;
    for (int64_t d = 0; d < depth; ++d) {
      place = place * data[batch_rank + d] + IndexAt(call, in, i * depth + d, data[batch_rank + d]);
    }
    visit(i * length, place * length, length);
  }
}

void Update(const Call& call, const void* updates, int64_t from, void* out, int64_t to, int64_t length) {
  const DType dtype = call.output.dtype;
  const int64_t reduction = call.attrs.Int(kReduction), size = SizeOf(dtype);
  if (reduction == kReplace) return void(std::memcpy(At(out, to * size), At(updates, from * size), length * size));
  WithLane(dtype, [&]<class Lane>(Lane) {
    using Wrapping = std::conditional_t<std::is_integral_v<Lane>, uint64_t, Lane>;
    for (int64_t i = 0; i < length; ++i) {
      const Lane a = LoadElement<Lane>(dtype, out, to + i), b = LoadElement<Lane>(dtype, updates, from + i);
      StoreElement(dtype, out, to + i,
                   reduction == kReduceByAdd   ? Lane(Wrapping(a) + b)
                   : reduction == kReduceByMul ? Lane(Wrapping(a) * b)
                   : reduction == kReduceByMax ? std::max(a, b)
                                               : std::min(a, b));
    }
  });
}

}  // namespace

void Reshape(const Call& call, Inputs in, void* out) { std::memcpy(out, in[0], call.output.bytes()); }

void Transpose(const Call& call, Inputs in, void* out) {
  CopyOut(call, in[0], Permute(StridesOf(call.inputs[0].shape), call.attrs.List(kPerm)), out);
}

void Slice(const Call& call, Inputs in, void* out) {
  const Ints& ranges = call.attrs.List(kRanges);
  Ints strides = StridesOf(call.inputs[0].shape);
  int64_t first = 0;
  for (size_t i = 0; i < strides.size(); ++i) {
    first += ranges[3 * i] * strides[i];
    strides[i] *= ranges[3 * i + 2];
  }
  CopyOut(call, At(in[0], first * SizeOf(call.output.dtype)), strides, out);
}

void Concat(const Call& call, Inputs in, void* out) {
  const int64_t axis = call.attrs.Int(kAxis), rows = Product(call.output.shape, 0, axis);
  for (int64_t row = 0, done = 0; row < rows; ++row) {
    for (size_t i = 0; i < in.size(); ++i) {
      const int64_t length = call.inputs[i].bytes() / rows;
      std::copy_n(At(in[i], row * length), length, At(out, done));
      done += length;
    }
  }
}

void Tile(const Call& call, Inputs in, void* out) {
  const Shape& shape = call.inputs[0].shape;
  Shape split;
  Ints strides;
  for (size_t i = 0; i < shape.size(); ++i) {
    split.insert(split.end(), {call.attrs.List(kMultiples)[i], shape[i]});
    strides.insert(strides.end(), {0, Product(shape, i + 1)});
  }
  CopyStrided(split, SizeOf(call.output.dtype), in[0], strides, out, StridesOf(split));
}

void Pad(const Call& call, Inputs in, void* out) {
  const Shape &inner = call.inputs[0].shape, &shape = call.output.shape;
  const Ints &pads = call.attrs.List(kPadAmount), strides = StridesOf(shape);
  const auto scheme = static_cast<PadScheme>(call.attrs.Int(kScheme));
  const int64_t size = SizeOf(call.output.dtype);
  if (scheme == kPadConstant) {
    uint64_t fill = 0;
    StoreElement(call.output.dtype, &fill, 0, call.attrs.Real(kPadValue));
    CopyOut(call, &fill, Ints(shape.size(), 0), out);
  }
  int64_t corner = 0;
  for (size_t i = 0; i < shape.size(); ++i) corner += pads[2 * i] * strides[i];
  CopyStrided(inner, size, in[0], StridesOf(inner), At(out, corner * size), strides);
  if (scheme == kPadConstant) return;
  // The padding is filled one axis at a time. `box` is the region that is filled so far, and starts at `corner`.
  Shape box = inner;
  for (int axis = 0; axis < call.output.rank(); box[axis] = shape[axis], ++axis) {
    const int64_t before = pads[2 * axis];
    for (int64_t i = -before; i < shape[axis] - before; ++i) {
      const int64_t source = PaddedSource(i, inner[axis], scheme);
      if (source == i) continue;
      CopyStrided(With(box, axis, 1), size, At(out, (corner + source * strides[axis]) * size), strides,
                  At(out, (corner + i * strides[axis]) * size), strides);
    }
    corner -= before * strides[axis];
  }
}

void Gather(const Call& call, Inputs in, void* out) {
  const Shape around = AroundAxis(call.inputs[0].shape, static_cast<int>(call.attrs.Int(kAxis)));
  const int64_t count = call.inputs[1].count(), length = around[2] * SizeOf(call.output.dtype);
  for (int64_t row = 0; row < around[0]; ++row) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t source = row * around[1] + IndexAt(call, in, i, around[1]);
      std::memcpy(At(out, (row * count + i) * length), At(in[0], source * length), length);
    }
  }
}

void GatherElements(const Call& call, Inputs in, void* out) {
  const int64_t size = SizeOf(call.output.dtype);
  ForEachElementIndex(call, in,
                      [&](int64_t to, int64_t from) { std::memcpy(At(out, to * size), At(in[0], from * size), size); });
}

void GatherNd(const Call& call, Inputs in, void* out) {
  const int64_t size = SizeOf(call.output.dtype);
  ForEachSlice(call, in, [&](int64_t to, int64_t from, int64_t length) {
    std::memcpy(At(out, to * size), At(in[0], from * size), length * size);
  });
}

void ScatterElements(const Call& call, Inputs in, void* out) {
  Reshape(call, in, out);
  ForEachElementIndex(call, in, [&](int64_t from, int64_t to) { Update(call, in[2], from, out, to, 1); });
}

void ScatterNd(const Call& call, Inputs in, void* out) {
  Reshape(call, in, out);
  ForEachSlice(call, in, [&](int64_t from, int64_t to, int64_t length) { Update(call, in[2], from, out, to, length); });
}

}  // namespace reference
}  // namespace hb
