// What the queries of one step see under a mask, and the same as the inputs of a graph for some of those tokens.
#pragma once

#include "decoder/host.h"
#include "decoder/ports.h"

namespace hb::decoder {

// Where one step's new rows go in a cache.
struct Writing {
  Ints starts;        // for each sequence
  int64_t rows;       // of the cache afterwards, but before any are evicted
  Ints evicted = {};  // for each sequence; empty unless the rows overflow a windowed cache
};

// Throws Unsupported if the rows would not lie in the cache, or would leave a gap.
Writing WritingOf(const Cache& cache, Host& host, const Lengths& lengths);

// The tokens that one run of a graph reads. A first chunk may start before the step's first token, and then holds
// copies of that.
struct Chunk {
  int64_t first, tokens;

  int64_t done() const { return std::max<int64_t>(first, 0); }
  int64_t TokenAt(int64_t row) const { return std::max<int64_t>(first + row, 0); }
};

class Sight {
 public:
  // Throws Unsupported or InvalidArgument if a graph could not give the model's answer.
  Sight(const Form& form, const Mask& mask, Writing writing, Host& host, const Lengths& lengths);

  // Whether no token before `token` sees that one or a later one. Padding does not count.
  bool MayCutBefore(int64_t token) const;
  // Whether some query sees nothing, or has a bias that swallows its scores.
  bool HasBlankQuery() const { return has_blank_query_; }
  // One more than the last key that any query of the sequence sees.
  int64_t EndOfKeys(int64_t sequence) const;

  // Appends the tensors of MaskTypes. `cached_rows` are those of the buffers that a graph reads in place.
  void AddInputs(const GraphKey& key, const Chunk& chunk, int64_t cached_rows, std::vector<Blob>& tensors) const;

 private:
  struct Span {
    int32_t first, last;
  };

  void ReadBias(Host& host);
  void Trim(int64_t sequence, int64_t token);
  const float* BiasAt(int64_t sequence, int64_t head, int64_t token) const;
  void AddInputsInPlace(const Chunk& chunk, int64_t cached_rows, std::vector<Blob>& tensors) const;
  void AddMirroredInputs(const GraphKey& key, const Chunk& chunk, std::vector<Blob>& tensors) const;

  const Form& form_;
  const Mask& mask_;
  const bool grows_;
  const Writing writing_;
  const int64_t batch_, tokens_, bias_heads_;
  int64_t columns_;
  std::vector<Span> spans_;       // by sequence and token
  std::vector<bool> is_padding_;  // the same
  Blob bias_;                     // [batch, bias_heads_, tokens, columns] of floats; empty if there are no terms
  bool has_blank_query_ = false;
};

}  // namespace hb::decoder
