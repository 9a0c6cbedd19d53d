#include "decoder/ports.h"

#include <algorithm>

#include "base/error.h"

namespace hb::decoder {

std::string GraphKey::Describe() const {
  std::string text = tokens == 1 ? "a token" : fmt::format("{} tokens", tokens);
  if (batch > 1) text += fmt::format(" of each of {} sequences", batch);
  if (storage == Storage::kInPlace) return text;
  return fmt::format("{} and a cache of up to {}{}", text, capacity,
                     source_capacity > 0 ? fmt::format(", on a source of up to {}", source_capacity) : "");
}

int64_t LeastBatch(const Form& form) { return form.inputs[form.caches[0].input].sizes[0].factor; }

int64_t GroupsOf(const Form& form, const Cache& cache) { return form.inputs[cache.input].sizes[1].factor; }

int64_t FeaturesOf(const Form& form, const Cache& cache) { return form.inputs[cache.input].sizes[3].factor; }

int64_t CapacityInPlace(const Form& form, int64_t batch, int64_t tokens) {
  constexpr int64_t kMostElements = int64_t{1} << 29;
  int64_t widest = 1;
  for (const Cache& cache : form.caches) widest = std::max(widest, GroupsOf(form, cache) * FeaturesOf(form, cache));
  for (const Mask& mask : form.masks) {
    if (!mask.terms.empty()) widest = std::max(widest, tokens * (mask.is_by_head ? mask.heads : 1));
  }
  return kMostElements / widest / batch;
}

TensorType CacheType(const Form& form, const Cache& cache, const GraphKey& key) {
  Shape shape{key.batch, GroupsOf(form, cache), key.CapacityOf(cache), FeaturesOf(form, cache)};
  if (cache.holds_keys && key.storage != Storage::kInPlace) std::swap(shape[2], shape[3]);
  return {key.dtype(), shape};
}

std::vector<TensorType> MaskTypes(const Form& form, const Mask& mask, const GraphKey& key) {
  const Cache& cache = form.caches[mask.cache];
  if (key.storage == Storage::kInPlace) {
    std::vector<TensorType> types{
        {DType::kInt32, {2}}, {DType::kInt32, {key.batch}}, {DType::kInt32, {key.batch, key.tokens, 2}}};
    if (mask.terms.empty()) return types;
    types.emplace_back(key.dtype(), Shape{key.batch, mask.is_by_head ? mask.heads : 1, key.tokens, key.capacity});
    return types;
  }
  const int64_t groups = GroupsOf(form, cache);
  const int64_t rows = mask.is_by_head || key.tokens > 1 ? mask.heads / groups * key.tokens : 1;
  const Shape front{key.batch, mask.is_by_head ? groups : 1, rows};
  std::vector<TensorType> types{{key.dtype(), Join(front, {key.CapacityOf(cache) + (cache.grows() ? key.tokens : 0)})}};
  types.resize(1 + MayMuteQueries(mask, key) + MayMuteResult(mask, key), {key.dtype(), Join(front, {1})});
  return types;
}

std::vector<TensorType> InputTypes(const Form& form, const GraphKey& key) {
  std::vector<TensorType> types;
  types.reserve(form.feeds.size() + form.caches.size());
  for (const Feed& feed : form.feeds) types.push_back(feed.type.At({key.batch, key.tokens}));
  for (const Cache& cache : form.caches) types.push_back(CacheType(form, cache, key));
  for (const Mask& mask : form.masks) std::ranges::copy(MaskTypes(form, mask, key), std::back_inserter(types));
  return types;
}

std::vector<TensorType> OutputTypes(const Form& form, const GraphKey& key) {
  std::vector<TensorType> types;
  for (const Output& output : form.outputs) {
    if (output.source == Output::Source::kLayers) types.push_back(output.type.At({key.batch, key.tokens}));
  }
  for (const Cache& cache : form.caches) {
    if (!cache.grows()) continue;
    types.emplace_back(form.inputs[cache.input].dtype,
                       Shape{key.batch, GroupsOf(form, cache), key.tokens, FeaturesOf(form, cache)});
  }
  return types;
}

}  // namespace hb::decoder
