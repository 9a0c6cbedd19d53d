#include "compile/shards.h"

#include <algorithm>
#include <map>

namespace hb {
namespace {

using WeightSizes = std::map<Digest, uint64_t>;

// Adds the constants that the node reads, and returns about how many bytes the new ones take in HTP's binary. That
// holds floats as fp16, and block weights in at least 4 bits.
uint64_t AddWeightsOf(Value node, WeightSizes& sizes) {
  uint64_t added = 0;
  for (Value input : node->inputs) {
    if (!input.is_constant()) continue;
    uint64_t bytes = IsFloat(input.dtype()) ? 2 * input.count() : input.type().bytes();
    if (node.is(Op::kBlockMatMul) && input == node.input(1) && node.attrs().Int(AttrKey::kBits) == 2) bytes *= 2;
    if (sizes.emplace(input->constant->key(), bytes).second) added += bytes;
  }
  return added;
}

// For each place from `begin` to `end`, the bytes that the nodes before it compute for those from it on. Readers from
// `end` on do not count.
std::vector<int64_t> CrossingBytes(const LoweredGraph& lowered, size_t begin, size_t end) {
  std::vector<size_t> last_reader(lowered.graph->size());
  for (size_t place = begin; place < end; ++place) {
    for (Value input : lowered.nodes[place]->inputs) last_reader[input->id] = place;
  }
  std::vector<int64_t> crossing(end - begin + 1);
  for (size_t place = begin; place < end; ++place) {
    const Value node = lowered.nodes[place];
    if (last_reader[node->id] <= place) continue;
    crossing[place + 1 - begin] += static_cast<int64_t>(node.type().bytes());
    crossing[last_reader[node->id] + 1 - begin] -= static_cast<int64_t>(node.type().bytes());
  }
  for (size_t i = 1; i < crossing.size(); ++i) crossing[i] += crossing[i - 1];
  return crossing;
}

}  // namespace

std::vector<size_t> CutsForWeights(const LoweredGraph& lowered, size_t begin, size_t end) {
  const uint64_t limit = lowered.most_weight_bytes;
  // Scalars and norms' factors are no reason to cut.
  const uint64_t slight = limit / 256;
  WeightSizes sizes;
  uint64_t total = 0;
  size_t last_heavy = begin;
  for (size_t place = begin; limit > 0 && place < end; ++place) {
    const uint64_t bytes = AddWeightsOf(lowered.nodes[place], sizes);
    total += bytes;
    if (bytes > slight) last_heavy = place;
  }
  if (total <= limit) return {};
  // After the last layer come the nodes that only finish outputs, such as each layer's cache. What they read would make
  // every early place look narrower than a late one.
  const size_t layers_end = last_heavy > begin ? last_heavy + 1 : end;
  const std::vector<int64_t> crossing = CrossingBytes(lowered, begin, layers_end);
  const auto width = [&](size_t place) { return place < layers_end ? crossing[place - begin] : INT64_MAX; };

  // Each cut is at the narrowest place that leaves its part at least half full, and the latest of equals.
  std::vector<size_t> cuts;
  for (size_t first = begin;; cuts.push_back(first)) {
    sizes.clear();
    uint64_t held = 0;
    size_t place = first, best = first;
    for (bool is_half_full = false; place < end; ++place) {
      if (!is_half_full || width(place) <= width(best)) best = place;
      is_half_full = held >= limit / 2;
      const uint64_t bytes = AddWeightsOf(lowered.nodes[place], sizes);
      const bool is_too_much = held > limit ? bytes > slight : held + bytes > limit && held > slight;
      if (is_too_much) break;
      held += bytes;
    }
    if (place == end) return cuts;
    first = best;
  }
}

std::vector<Shard> DealIntoShards(std::span<const StageGraph* const> graphs, uint64_t most_weight_bytes,
                                  bool share_weights) {
  std::vector<Shard> shards;
  std::vector<WeightSizes> shared;  // what each shard holds that a further graph need not add
  for (size_t index = 0; index < graphs.size(); ++index) {
    WeightSizes own;
    uint64_t least = 0;
    for (Value node : most_weight_bytes > 0 ? graphs[index]->graph->Order() : Values())
      least += AddWeightsOf(node, own);
    // It goes to the shard with room that it adds least to, and the latest of equals.
    size_t chosen = shards.size();
    for (size_t i = 0; i < shards.size(); ++i) {
      uint64_t added = 0;
      for (const auto& [key, bytes] : own) added += shared[i].contains(key) ? 0 : bytes;
      if (added > least || (added > 0 && shards[i].weight_bytes + added > most_weight_bytes)) continue;
      chosen = i;
      least = added;
    }
    shards.resize(std::max(shards.size(), chosen + 1));
    shared.resize(shards.size());
    shards[chosen].graphs.push_back(index);
    shards[chosen].weight_bytes += least;
    if (share_weights) shared[chosen].merge(own);
  }
  return shards;
}

}  // namespace hb
