// What the rules for the primitives build a padded graph with: sizes across the samples, masks, and feeds. A feed is
// an extra input, which the host makes from the true sizes.
//
// The graph may depend on a size only through what holds in all the samples, and a feed only on the one that it is made
// for. The graph is then right for every sample.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "ir/ops.h"
#include "padding/outline.h"
#include "padding/padded.h"

namespace hb::padding {

// Each feed of a kind is determined by its type and some extents, so that it is made only once.
enum class FeedKind : uint8_t {
  kConstant,
  kMask,
  kScaledMask,
  kMeanWeights,
  kRatio,
  kRootOfRatio,
  kSizes,
  kSources,
  kWeights,
  kShares
};

// What Remap takes its elements from.
enum class Mapping : uint8_t { kCompact, kRange, kWindow, kConcat, kBorder, kReshape, kResize };

struct Feed {
  TensorType type;
  Blob bytes;
};

class Padder {
 public:
  // `samples` start with the outline's own. The feeds are made for the sample numbered `wanted`.
  Padder(Outline& source, std::span<const Sample* const> samples, size_t wanted, Graph& target);

  // What a node of the outline has become.
  const Padded& operator[](Value node) const { return results_[node->id]; }
  void Set(Value node, Padded result) { results_[node->id] = std::move(result); }

  size_t sample_count() const { return samples_.size(); }
  // function(sample) for each sample.
  Extent Each(const auto& function) const {
    Extent extent;
    for (size_t sample = 0; sample < samples_.size(); ++sample) extent.push_back(function(sample));
    return extent;
  }
  bool InAny(const auto& test) const { return std::ranges::max(Each(test)) != 0; }
  Extent Fixed(int64_t size) const { return Extent(samples_.size(), size); }
  Extent ExtentOf(Value node, int axis) const;
  // The layout of a node's axis if its true elements come first.
  Layout Plain(Value node, int axis) const;
  const Attrs& AttrsOf(Value node, size_t sample) const;
  // One entry of an attribute that is a list.
  Extent Listed(Value node, AttrKey key, size_t index) const;
  Bounds BoundsOf(Value constant, size_t sample) const;

  // A constant of the outline: itself if it starts with that of each sample, and otherwise a feed.
  Padded Adopt(Value constant);
  // `values` gives the elements for a sample.
  Value MakeFeed(FeedKind kind, const std::vector<Extent>& key, const TensorType& type,
                 const std::function<std::vector<double>(size_t sample)>& values);
  // One where `x` is true along `axes` and zero elsewhere, in a shape that broadcasts to it. With kScaledMask, it has
  // the root of the capacity over the true count in place of one, and with kMeanWeights one over the true count.
  Value Mask(const Padded& x, AxisSet axes, const Element& element, FeedKind kind = FeedKind::kMask);
  // The capacity over the true count of elements along `axes`; with kRootOfRatio, one over its root.
  Value Ratio(const Padded& x, AxisSet axes, FeedKind kind = FeedKind::kRatio);

  // `x` with `value` as its padding along `axes`.
  Padded Fill(Padded x, AxisSet axes, double value);
  // The same with a tensor that holds values of `x`, and broadcasts to it.
  Padded FillFrom(Padded x, AxisSet axes, const std::function<Value(Value x)>& other);
  // `x` with padding that is finite.
  Padded Tamed(Padded x) { return x.finite == Finite::kNothing ? Fill(std::move(x), kEveryAxis, 0) : x; }

  // Gathers along `axis`, to a true length of `length`. `sources` gives the indices for a sample, which must follow
  // from `mapping` and `key`. The padding repeats the last true element.
  Padded Remap(Padded x, int axis, const Extent& length, Mapping mapping, std::vector<Extent> key,
               const std::function<Ints(size_t sample)>& sources);
  // `x` with its true elements first along each of `axes`.
  Padded Compact(Padded x, AxisSet axes);

  // Refuses the node that is being padded.
  [[noreturn]] void Refuse(std::string_view why) const { outline.Refuse(current, why); }
  // Refuses it on an NPU without floats, which has no range for a result that the model did not quantize.
  void RequireFloats() const;

  Outline& outline;
  Graph& graph;
  Value current;  // the outline's node that is being padded
  std::vector<Feed> feeds;

 private:
  Value FeedOnce(FeedKind kind, const std::vector<Extent>& key, const TensorType& type,
                 const std::function<Blob()>& bytes);

  const std::span<const Sample* const> samples_;
  const size_t wanted_;
  std::vector<Padded> results_;
  std::map<std::string, Value> feed_nodes_;
};

// The floats of `x`, and the quantized type that they are levels of, if any.
Value RealsOf(const Padded& x);
std::optional<Element> LevelsOf(const Padded& x);

}  // namespace hb::padding
