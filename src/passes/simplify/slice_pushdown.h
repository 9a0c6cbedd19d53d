// Slice pushdown: computes a slice of a tensor from slices of its operands, so that the rest is never computed.
#pragma once

#include <map>
#include <set>

#include "ir/graph.h"

namespace hb {

// The indices [begin, end) along each axis.
struct SliceBounds {
  Ints begin, end;

  explicit SliceBounds(const Shape& whole) : begin(whole.size()), end(whole) {}
  // A copy that covers [first, last) along `axis`.
  SliceBounds Cut(int axis, int64_t first, int64_t last) const;
  Shape shape() const;
  bool operator==(const SliceBounds&) const = default;
  bool operator<(const SliceBounds& other) const { return std::tie(begin, end) < std::tie(other.begin, other.end); }
};

// Pushes slices of `root` up through the nodes that compute it. A node is "open" if it can be computed in slices and
// all its users need only a slice of it. Any other node stays whole and its result is sliced, so no arithmetic is done
// twice.
class SlicePushdown {
 public:
  // Finds the open nodes. The caller must be about to replace every use of `root` by slices shaped like `sample`.
  // Node::uses must be exact.
  SlicePushdown(Value root, const SliceBounds& sample);

  bool Opens(Value node) const { return open_.contains(node->id); }
  // Whether an open node does more than move values.
  bool SavesWork() const { return saves_work_; }
  // The slice `bounds` of `value`, computed from slices of its operands where it is open. Equal requests share a
  // result.
  Value Take(Value value, const SliceBounds& bounds);

 private:
  std::set<int> open_;
  bool saves_work_ = false;
  size_t depth_ = 0;
  std::map<std::pair<int, SliceBounds>, Value> taken_;
};

}  // namespace hb
