// Computing a part of a tensor from parts of its operands.
#pragma once

#include <map>
#include <set>

#include "ir/graph.h"

namespace hb {

// The indices [begin, end) along each axis.
struct SliceBounds {
  Ints begin, end;

  explicit SliceBounds(const Shape& whole) : begin(whole.size()), end(whole) {}
  SliceBounds Cut(int axis, int64_t first, int64_t last) const;
  Shape shape() const;
  bool operator==(const SliceBounds&) const = default;
  bool operator<(const SliceBounds& other) const { return std::tie(begin, end) < std::tie(other.begin, other.end); }
};

// Opens the nodes behind `root` whose every user needs only a part of them. Nothing is computed twice: any other node
// stays whole, and is sliced.
class SlicePushdown {
 public:
  // All users of `root` are about to be replaced by parts like `sample`. Node::uses must be exact.
  SlicePushdown(Value root, const SliceBounds& sample);

  bool Opens(Value node) const { return open_.contains(node->id); }
  // Whether an open node does more than move values.
  bool SavesWork() const { return saves_work_; }
  Value Take(Value value, const SliceBounds& bounds);

 private:
  std::set<int> open_;
  bool saves_work_ = false;
  size_t depth_ = 0;
  std::map<std::pair<int, SliceBounds>, Value> taken_;
};

}  // namespace hb
