// How the fused attention and rotary operators are imported as parts of a decoder. A decoder's graph serves every
// length of its cache, so all that such a node works out from lengths and positions must come from outside the graph.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace hb::onnx {

struct Decoding {
  // What a node works out from positions. Stored formats hold these numbers: append only.
  enum class Role : uint8_t {
    kNone,
    kCosines,
    kSines,
    kBias,     // for the scores
    kFirst,    // key that each query sees
    kLast,     // the same
    kStarts,   // of each sequence's new rows in the cache
    kEvicted,  // how many rows each sequence then drops from the front of a windowed cache
  };

  // Returns what the node uses in place of `value`. Each role comes at most once for a node.
  std::function<Value(Role role, Value value)> from_host;
  // Returns the rows of the cache with the new ones added. `id` is the cache's index in Model::values.
  std::function<Value(int id, Value cache, Value added)> append;
  bool needs_attention = true;  // false if only the calls of `from_host` matter
};

}  // namespace hb::onnx
