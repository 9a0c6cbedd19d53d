#include "padding/padder.h"

#include <cmath>

#include "ir/elements.h"
#include "ir/serialize.h"

namespace hb::padding {
namespace {

// The number of true elements that `x` has along `axes`.
Extent CountAlong(const Padded& x, AxisSet axes, Extent count) {
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if ((axes & Only(axis)) == 0) continue;
    for (const Extent& factor : x.axes[axis]) std::ranges::transform(count, factor, count.begin(), std::multiplies());
  }
  return count;
}

// A quantized type holds an infinity well enough for a maximum or a minimum, by saturating.
bool HasLevelFor(const Element& element, double value) {
  if (std::isinf(value)) return true;
  const auto steps = static_cast<float>(NearestLevel(element, value) - element.quant->zero_point());
  return steps * element.quant->scale() == static_cast<float>(value);
}

// `reals` in the form that `x` has. They are quantized again, so that the layers on both sides stay quantized.
Value LikeLevels(Value reals, const Padded& x, const Element& element) {
  Value levels = Quantize(reals, element);
  return x.value.quant() ? levels : Dequantize(levels, reals.dtype());
}

}  // namespace

Value RealsOf(const Padded& x) { return x.value.quant() ? Dequantize(x.value) : x.value; }

std::optional<Element> LevelsOf(const Padded& x) { return x.value.quant() ? x.value.type().element() : x.stored; }

Padder::Padder(Outline& source, std::span<const Sample* const> samples, size_t wanted, Graph& target)
    : outline(source), graph(target), samples_(samples), wanted_(wanted), results_(source.graph().size()) {}

Extent Padder::ExtentOf(Value node, int axis) const {
  const size_t place = outline.FirstDim(node) + axis;
  return Each([&](size_t sample) { return samples_[sample]->dims[place]; });
}

Layout Padder::Plain(Value node, int axis) const {
  Extent extent = ExtentOf(node, axis);
  return Varies(extent) ? Layout{std::move(extent)} : Layout();
}

const Attrs& Padder::AttrsOf(Value node, size_t sample) const {
  const auto own = samples_[sample]->attrs.find(node->id);
  return own == samples_[sample]->attrs.end() ? node.attrs() : own->second;
}

Extent Padder::Listed(Value node, AttrKey key, size_t index) const {
  return Each([&](size_t sample) { return AttrsOf(node, sample).List(key)[index]; });
}

Bounds Padder::BoundsOf(Value constant, size_t sample) const {
  const auto own = samples_[sample]->constants.find(constant->id);
  return own == samples_[sample]->constants.end() ? outline.BoundsOf(constant) : own->second.bounds;
}

void Padder::RequireFloats() const {
  if (outline.dialect == Dialect::kQnnIntegers) Refuse("masking its padding takes floats, which this chip lacks");
}

Value Padder::FeedOnce(FeedKind kind, const std::vector<Extent>& key, const TensorType& type,
                       const std::function<Blob()>& bytes) {
  ByteWriter identity;
  identity.Put(kind);
  Put(identity, type);
  for (const Extent& extent : key) identity.PutList(extent);
  Value& node = feed_nodes_[identity.bytes];
  if (node) return node;
  feeds.push_back({{type.dtype, type.shape}, bytes()});
  return node = graph.Input(static_cast<int>(samples_[0]->inputs.size() + feeds.size() - 1), type);
}

Value Padder::MakeFeed(FeedKind kind, const std::vector<Extent>& key, const TensorType& type,
                       const std::function<std::vector<double>(size_t sample)>& values) {
  return FeedOnce(kind, key, type, [&]() -> Blob {
    auto bytes = Allocate(type.bytes());
    StoreElements(type.dtype, bytes.get(), 0, 1, type.count(), values(wanted_).data());
    return {std::move(bytes), type.bytes()};
  });
}

Padded Padder::Adopt(Value constant) {
  Padded result;
  for (int axis = 0; axis < constant.rank(); ++axis) result.axes.push_back(Plain(constant, axis));
  const auto own = [&](size_t sample) {
    const auto found = samples_[sample]->constants.find(constant->id);
    return found == samples_[sample]->constants.end() ? nullptr : &found->second;
  };
  if (!InAny([&](size_t sample) { return own(sample) && !own(sample)->is_corner; })) {
    result.value = graph.Const(constant.type(), constant->constant);
    return result;
  }
  const Blob& whole = outline.BytesOf(constant);
  std::vector<Extent> key;
  key.reserve(constant.rank() + samples_.size());
  for (int axis = 0; axis < constant.rank(); ++axis) key.push_back(ExtentOf(constant, axis));
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    const Digest digest = own(sample) ? own(sample)->digest : Hash(whole.view());
    key.push_back({static_cast<int64_t>(digest.low), static_cast<int64_t>(digest.high)});
  }
  // The padding is that of the capacity's constant, so that an index stays in range and a divisor is not zero.
  result.value = FeedOnce(FeedKind::kConstant, key, constant.type(), [&]() -> Blob {
    if (!own(wanted_) || own(wanted_)->is_corner) return whole;
    Shape shape;
    for (int axis = 0; axis < constant.rank(); ++axis) shape.push_back(key[axis][wanted_]);
    auto bytes = Allocate(whole.size);
    std::copy_n(whole.data(), whole.size, bytes.get());
    CopyStrided(shape, SizeOf(constant.dtype()), own(wanted_)->bytes->Read().data(), StridesOf(shape), bytes.get(),
                StridesOf(constant.shape()));
    return {std::move(bytes), whole.size};
  });
  return result;
}

Value Padder::Mask(const Padded& x, AxisSet axes, const Element& element, FeedKind kind) {
  Shape shape(x.value.rank(), 1);
  Layout all;
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if ((axes & x.padded_axes() & Only(axis)) == 0) continue;
    shape[axis] = x.value.dim(axis);
    all.insert(all.end(), x.axes[axis].begin(), x.axes[axis].end());
  }
  return MakeFeed(kind, all, {element, shape}, [&](size_t sample) {
    const Ints places = PlacesOf(all, sample);
    std::vector<double> mask(Product(shape));
    const auto count = static_cast<double>(places.size()), ratio = static_cast<double>(mask.size()) / count;
    const double weight = kind == FeedKind::kScaledMask    ? std::sqrt(ratio)
                          : kind == FeedKind::kMeanWeights ? 1 / count
                                                           : 1;
    for (const int64_t place : places) mask[place] = weight;
    return mask;
  });
}

Value Padder::Ratio(const Padded& x, AxisSet axes, FeedKind kind) {
  const Extent count = CountAlong(x, axes, Fixed(1));
  return MakeFeed(kind, {count}, {x.value.dtype(), {1}}, [&](size_t sample) {
    const double ratio = static_cast<double>(count[0]) / static_cast<double>(count[sample]);
    return std::vector{kind == FeedKind::kRatio ? ratio : 1 / std::sqrt(ratio)};
  });
}

Padded Padder::Fill(Padded x, AxisSet axes, double value) {
  axes &= x.padded_axes() & ~(value == 0 ? x.zeros : 0);
  if (axes == 0) return x;
  const std::optional<Element> levels = LevelsOf(x);
  Value reals = RealsOf(x);
  const auto is_true = [&] { return Mask(x, axes, {DType::kBool}); };
  if (levels && HasLevelFor(*levels, value)) {
    const auto real = [&](Value quantized) { return Dequantize(quantized, reals.dtype()); };
    // On the NPU a product is the cheaper in 8 bits, and a Select in 16.
    reals = value == 0 && SizeOf(levels->dtype) == 1
                ? reals * real(Mask(x, axes, {levels->dtype, PerTensor(1, 0)}))
                : Select(is_true(), reals, real(Tensor(graph, {*levels, {}}, {NearestLevel(*levels, value)})));
    x.value = LikeLevels(reals, x, *levels);
  } else if (reals.dtype() == DType::kBool) {
    x.value = value == 0 ? And(reals, is_true()) : Or(reals, Not(is_true()));
  } else {
    if (x.value.quant()) Refuse("its quantisation has no level for the padding");
    if (IsFloat(reals.dtype())) RequireFloats();
    // On the NPU a product costs a third of a Select, but it would turn an infinity into NaN.
    const bool multiplies = value == 0 && IsFloat(reals.dtype()) && x.finite != Finite::kNothing;
    x.value = multiplies
                  ? reals * Mask(x, axes, {reals.dtype()})
                  : Select(is_true(), reals, IsFloat(reals.dtype()) ? value : std::max(value, Lowest(reals.dtype())));
    x.stored.reset();
    if (std::isinf(value)) x.finite = Finite::kNothing;
  }
  const bool is_whole = (x.padded_axes() & ~(axes | x.zeros)) == 0;
  if (is_whole && std::isfinite(value)) x.finite = std::min(x.finite, Finite::kPadding);
  x.zeros = value == 0 ? x.zeros | axes : 0;
  x.sign = std::min(x.sign, SignOfNumber(value));
  return x;
}

Padded Padder::FillFrom(Padded x, AxisSet axes, const std::function<Value(Value)>& other) {
  axes &= x.padded_axes();
  if (axes == 0) return x;
  const std::optional<Element> levels = LevelsOf(x);
  Value reals = RealsOf(x), is_true = Mask(x, axes, {DType::kBool}), filling = other(reals);
  if (levels) {
    x.value = LikeLevels(Select(is_true, reals, Dequantize(Quantize(filling, *levels), reals.dtype())), x, *levels);
  } else if (reals.dtype() == DType::kBool) {
    x.value = Or(And(is_true, reals), And(Not(is_true), filling));
  } else {
    if (IsFloat(reals.dtype())) RequireFloats();
    x.value = Select(is_true, reals, filling);
  }
  x.zeros &= ~axes;
  return x;
}

Padded Padder::Remap(Padded x, int axis, const Extent& length, Mapping mapping, std::vector<Extent> key,
                     const std::function<Ints(size_t sample)>& sources) {
  key.insert(key.end(), {length, {static_cast<int64_t>(mapping)}});
  Value indices = MakeFeed(FeedKind::kSources, key, {DType::kInt32, {length[0]}}, [&](size_t sample) {
    const Ints own = sources(sample);
    std::vector<double> values(own.begin(), own.end());
    values.resize(length[0], values.back());
    return values;
  });
  x.value = Gather(x.value, indices, axis);
  x.axes[axis] = Simplified({length});
  x.zeros &= ~Only(axis);
  x.Spill(axis);
  return x;
}

Padded Padder::Compact(Padded x, AxisSet axes) {
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if ((axes & Only(axis)) == 0 || x.axes[axis].size() < 2) continue;
    const Layout layout = x.axes[axis];
    const Extent length = CountAlong(x, Only(axis), Fixed(1));
    x = Remap(std::move(x), axis, length, Mapping::kCompact, layout,
              [&](size_t sample) { return PlacesOf(layout, sample); });
  }
  return x;
}

}  // namespace hb::padding
