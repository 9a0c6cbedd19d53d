// All that a step needs to know of a decoder, apart from its compiled graphs. It is plain data, which context models
// store, so the numbers of the enums are append only.
//
// A decoder is cut in two. The host works out the embedding, the masks and the rotary angles at the true lengths. The
// layers, which hold the weights, are compiled for a number of tokens, and see a cache only through attention.
#pragma once

#include <compare>

#include "decoder/lengths.h"
#include "onnx/decoding.h"
#include "onnx/model.h"

namespace hb::decoder {

using Role = onnx::Decoding::Role;

// A tensor that the host works out: a value of its model or, with a role, a part of the fused node that gives that
// value.
struct HostResult {
  int32_t value = -1;
  Role role = Role::kNone;

  explicit operator bool() const { return value >= 0; }
  auto operator<=>(const HostResult&) const = default;
};

// Where a cache's new rows go.
enum class Growth : uint8_t {
  kNone,       // it has none, since it holds an encoder's keys or values
  kJoined,     // after the old ones, as by Concat
  kScattered,  // over the old ones from `starts` on, as by TensorScatter
  kGrouped,    // from `starts` on, in a cache of at least `total` rows, as by GroupQueryAttention
  kWindowed,   // from `starts` on, and then the oldest rows are evicted, as by its sliding_window_cache
};

// An input of the shape [batch, groups, rows, features].
struct Cache {
  int32_t input, output = -1;  // their places
  Growth growth = Growth::kNone;
  bool holds_keys = false;
  HostResult starts = {};  // if absent, a joined cache's rows, and otherwise 0
  HostResult total = {};

  bool grows() const { return growth != Growth::kNone; }
  // Whether the new rows of the two go to the same places.
  bool IsWrittenLike(const Cache& other) const {
    return growth == other.growth && starts == other.starts && total == other.total;
  }
  // Which of the lengths counts its rows.
  int64_t Lengths::*rows() const {
    return !grows() ? &Lengths::source : growth == Growth::kWindowed ? &Lengths::window : &Lengths::past;
  }
};

// One of the steps that make the bias of an attention's scores, which starts as zeros.
struct Term {
  enum class Kind : uint8_t {
    kAdd,          // `number` times the tensor
    kFillIfTrue,   // `number` replaces the bias where the tensor is true
    kFillIfFalse,  // the same, where it is false
    kFloor,        // the bias is at least `number`; there is no tensor
  };

  Kind kind;
  HostResult tensor;
  double number;
  bool is_flat;  // the scores have one axis for sequences and heads here

  bool operator==(const Term&) const = default;
};

// Which keys the queries of some attentions see, and with what bias.
struct Mask {
  int32_t cache;  // the first of those that are written alike, and have as many rows and groups as the attention's
  int64_t heads;
  HostResult first = {}, last = {};  // absent if the side is open
  std::vector<Term> terms = {};
  bool is_by_head = false;      // the bias differs between heads
  bool zero_if_hidden = false;  // a query that sees nothing gives zeros, and not NaN

  bool operator==(const Mask&) const = default;
};

// An input of the layers that the host works out.
struct Feed {
  HostResult result;
  OpenType type;

  bool operator==(const Feed&) const = default;
};

struct Output {
  enum class Source : uint8_t { kCache, kLayers, kHost, kInput };

  Source source;
  int32_t index = 0;   // of the host's value, or the input's place
  OpenType type = {};  // if the layers give it
};

struct Form {
  std::vector<OpenType> inputs;
  std::vector<Output> outputs;
  // Its inputs are the decoder's. Its last values stand in for tensors of the layers, whose shapes alone it reads.
  onnx::Model host;
  std::vector<OpenType> stand_ins;
  std::vector<Cache> caches;  // the first one grows
  std::vector<Mask> masks;
  std::vector<Feed> feeds;
  // Whether attention is the only part of the layers that mixes tokens, so that a prompt can be read in chunks. An
  // output with no axis of tokens may depend on the last token.
  bool is_divisible = false;
};

}  // namespace hb::decoder
