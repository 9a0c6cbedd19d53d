// The inputs and outputs of a decoder's compiled layers, on which the code that builds a graph and the code that runs
// it must agree. Context models hold such graphs, so this is part of their format.
//
// The inputs are the form's feeds, its caches, and then the tensors of each mask. The outputs are those of the model
// that the layers give, and then the new rows of each cache that grows.
#pragma once

#include "decoder/form.h"
#include "ir/shape.h"

namespace hb::decoder {

// How a graph reads the caches. Stored formats hold these numbers: append only.
enum class Storage : uint8_t {
  kInPlace,  // from the caller's buffers, at a length that it is told in each run. Only our CPU backend can.
  kHalf,     // from a mirror in fp16, which has the capacity's rows, and holds the keys transposed
  kFloat,    // the same, in float32
};

// One compiled graph of the layers.
struct GraphKey {
  int64_t batch, tokens;
  int64_t capacity, source_capacity;  // the rows of the caches that grow, and of the others
  Storage storage;

  DType dtype() const { return storage == Storage::kHalf ? DType::kFloat16 : DType::kFloat32; }
  int64_t CapacityOf(const Cache& cache) const { return cache.grows() ? capacity : source_capacity; }
  // "128 tokens and a cache of up to 1024"
  std::string Describe() const;
  auto operator<=>(const GraphKey&) const = default;
};

// A mirrored graph reads a prompt in chunks of this many tokens.
inline constexpr int64_t kChunk = 128;
// No size of a key that a user declares may be larger.
inline constexpr int64_t kLargestCapacity = int64_t{1} << 24;

// 1, unless the model fixes its batch.
int64_t LeastBatch(const Form& form);
int64_t GroupsOf(const Form& form, const Cache& cache);
int64_t FeaturesOf(const Form& form, const Cache& cache);

// The largest capacity that QNN's 4 GB for a tensor allow a graph that reads in place, which costs nothing there.
int64_t CapacityInPlace(const Form& form, int64_t batch, int64_t tokens);

TensorType CacheType(const Form& form, const Cache& cache, const GraphKey& key);

// In place, these are the `extents`, `starts`, `spans` and, if the mask has terms, `bias` of ir/attention.h.
//
// With a mirror, the query heads of a group are the rows of one product, and the first tensor is the bias of that. Its
// columns are the mirror's rows and then the new ones. The others hold a factor of 0 or 1 for each row.
std::vector<TensorType> MaskTypes(const Form& form, const Mask& mask, const GraphKey& key);
// Whether one multiplies the queries. A row of float's lowest number swallows the scores, which fp16 cannot imitate.
inline bool MayMuteQueries(const Mask& mask, const GraphKey& key) { return key.tokens > 1 && !mask.terms.empty(); }
// Whether the last one multiplies the result.
inline bool MayMuteResult(const Mask& mask, const GraphKey& key) { return key.tokens > 1 && mask.zero_if_hidden; }

std::vector<TensorType> InputTypes(const Form& form, const GraphKey& key);
std::vector<TensorType> OutputTypes(const Form& form, const GraphKey& key);

}  // namespace hb::decoder
