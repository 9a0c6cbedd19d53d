// A tensor of a padded graph: where its true elements are, and what is known of the others, which are the padding.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace hb::padding {

// A size in each sample. The first sample is the capacity.
using Extent = Ints;

inline bool Varies(const Extent& extent) { return std::ranges::count(extent, extent[0]) != std::ssize(extent); }

// The factors of an axis, the outermost first. Along each, the true elements come before the padding. An axis with no
// padding has none. One has several once a Reshape has merged padded axes, which scatters the padding over it.
using Layout = std::vector<Extent>;

// The same layout in the fewest factors, so that equal layouts compare equal.
Layout Simplified(const Layout& layout);
// Where along the axis each true element of a sample is.
Ints PlacesOf(const Layout& layout, size_t sample);

// A set of axes, as bits.
using AxisSet = uint32_t;
inline constexpr AxisSet kEveryAxis = ~AxisSet{0};
inline AxisSet Only(int64_t axis) { return AxisSet{1} << axis; }

// What is known to be finite. The true values of an input may be infinite, as those of an added mask are. The result of
// a layer is taken to be finite: were it not, the model's own answer would be lost.
enum class Finite : uint8_t { kAll, kPadding, kNothing };

// It holds for the true values and for the padding. Tiny values are positive, but no safe divisor: an epsilon is one.
enum class Sign : uint8_t { kAny, kNotNegative, kTiny, kPositive };

inline Sign SignOfNumber(double number) {
  return number >= 0x1p-8 ? Sign::kPositive : number > 0 ? Sign::kTiny : number == 0 ? Sign::kNotNegative : Sign::kAny;
}

struct Padded {
  Value value;
  std::vector<Layout> axes;
  Finite finite = Finite::kAll;
  Sign sign = Sign::kAny;
  AxisSet zeros = 0;              // all that is padding along one of these axes is zero
  std::optional<Element> stored;  // the quantized type whose levels these floats are, if they are dequantized

  AxisSet padded_axes() const {
    AxisSet set = 0;
    for (int axis = 0; axis < std::ssize(axes); ++axis) set |= axes[axis].empty() ? 0 : Only(axis);
    return set;
  }
  // To be called when true values have been copied into the padding along `axis`.
  void Spill(int axis) {
    if (axes[axis].empty()) return;
    zeros &= ~Only(axis);
    if (finite == Finite::kPadding) finite = Finite::kNothing;
  }
};

}  // namespace hb::padding
