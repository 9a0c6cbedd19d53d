// Attention over a cache whose length is known only at run time: the primitive kAttention. One graph serves every
// length, because the shapes of the cache and of the bias are only capacities.
//
// A cache is packed at the front of its buffer as [B, G, rows, D], and the bias as [.., .., .., columns]. Their buffers
// may end there. `rows` and `columns` are clamped to the capacities.
//
// Key position j of sequence b is new row j - starts[b] if there is such a row, and otherwise row j of the cache. A
// query sees the positions of its span, except those that are negative, that have no row, or that are beyond the
// columns of a bias. A row that a query does not see has no effect on its result, even if it holds NaN.
//
// The primitive does not append the new rows to the cache.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace hb {

struct AttentionOperands {
  Value queries;  // float32 [B, H, S, D]
  // float32 [B, G, capacity, D] and [B, G, capacity, Dv], with a capacity of at least 1. H is a multiple of G, and
  // query head h uses cache head h / (H / G).
  Value cached_keys, cached_values;
  Value extents;       // int32 [2]: `rows` and `columns`
  Value starts;        // int32 [B]: the key position of each sequence's first new row
  Value spans;         // int32 [B, S, 2]: the first and last key position that each query sees, inclusive
  Value bias;          // optional, float32 [B or 1, H or 1, S or 1, bias capacity]
  Value keys, values;  // optional (both or neither), the new rows: [B, G, N, D] and [B, G, N, Dv]
  // score = q.k * scale; if softcap > 0, then softcap * tanh(score / softcap); then + bias.
  double scale = 1, softcap = 0;
  // A query that sees nothing, or only minus infinity, gives zeros if this is set, and otherwise NaN.
  bool zero_if_hidden = false;
};

// The result is [B, H, S, Dv].
Value CachedAttention(const AttentionOperands& operands);
// The operands of a kAttention node.
AttentionOperands AttentionOperandsOf(Value node);

// The places of a kAttention's inputs. The first six are always there, so the count tells which others follow.
struct AttentionInputs {
  enum : size_t { kQueries, kCachedKeys, kCachedValues, kExtents, kStarts, kSpans, kKeys, kValues };

  explicit AttentionInputs(size_t count)
      : has_new_rows(count > kValues), bias(count % 2 ? std::optional(count - 1) : std::nullopt) {}

  bool has_new_rows;
  std::optional<size_t> bias;
};

}  // namespace hb
