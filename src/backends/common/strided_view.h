// The arithmetic of strided views, for both backends. Reshaping, transposing, slicing or broadcasting a tensor only
// changes the strides by which it is read, so none of these functions touches an element.
#pragma once

#include <concepts>
#include <optional>

#include "ir/shape.h"

namespace hb::backend {

// The shape of a tensor, and for each axis the distance in elements from one index to the next. A stride is zero along
// a broadcast axis and negative along a reversed one. The stride of an axis of size one has no meaning.
struct StridedView {
  Shape shape;
  Ints strides;

  int rank() const { return static_cast<int>(shape.size()); }
};

// The backends address memory differently, so each derives its own view from StridedView. That adds the address of the
// first element, and a method `Advance(elements)` that moves the address.
template <class V>
concept BackendView = std::derived_from<V, StridedView> && requires(V view) {
  view.Advance(int64_t{1});
};

// The strides that read the elements of `view`, in the same order, as a tensor of `shape`. Null if there are none.
std::optional<Ints> StridesForReshape(const StridedView& view, const Shape& shape);
// The strides that read `view` broadcast to `shape`, by NumPy's rules. They are zero for every axis of size one.
Ints StridesForBroadcast(const StridedView& view, const Shape& shape);

// `view` as a tensor of `shape`, which has as many elements. Null if the elements would have to move.
template <BackendView V>
std::optional<V> Reshaped(V view, const Shape& shape) {
  std::optional<Ints> strides = StridesForReshape(view, shape);
  if (!strides) return std::nullopt;
  view.shape = shape;
  view.strides = std::move(*strides);
  return view;
}

// Axis i of the result is axis perm[i] of `view`. An axis that `perm` leaves out stays at index 0.
template <BackendView V>
V Permuted(V view, const Ints& perm) {
  view.shape = Permute(view.shape, perm);
  view.strides = Permute(view.strides, perm);
  return view;
}

// Keeps `count` indices of `axis`: `first`, `first + step`, and so on.
template <BackendView V>
V Sliced(V view, int axis, int64_t first, int64_t count, int64_t step = 1) {
  view.Advance(first * view.strides[axis]);
  view.shape[axis] = count;
  if (count > 1) view.strides[axis] *= step;
  return view;
}

// `view` repeated to fill `shape`.
template <BackendView V>
V Broadcasted(V view, const Shape& shape) {
  view.strides = StridesForBroadcast(view, shape);
  view.shape = shape;
  return view;
}

}  // namespace hb::backend
