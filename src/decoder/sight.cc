#include "decoder/sight.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/elements.h"

namespace hb::decoder {
namespace {

// A key whose bias is this far below the best of its row gets no weight. Models hide keys with -10,000 or less.
constexpr double kHiding = 9000;
// A bias below this leaves no trace of a score in float32.
constexpr double kSwallowing = -1e10;
// What hides a key in a graph. It leaves room below for a score, within fp16's range.
constexpr float kHiddenBias = -49152;

template <class T>
Blob BlobOf(const std::vector<T>& values) {
  return CopyBlob(values.data(), values.size() * sizeof(T));
}

}  // namespace

Writing WritingOf(const Cache& cache, Host& host, const Lengths& lengths) {
  if (!cache.grows()) return {Ints(lengths.batch, lengths.source), lengths.source};
  if (cache.growth == Growth::kJoined) return {Ints(lengths.batch, lengths.past), lengths.past + lengths.tokens};
  const auto for_each_sequence = [&](const HostResult& result) {
    const Value numbers = host.Get(result);
    return ReadInts(Reshape(BroadcastTo(Reshape(numbers, {numbers.count()}), {lengths.batch}), {lengths.batch}));
  };
  const int64_t held = lengths.*cache.rows();
  Writing writing{cache.starts ? for_each_sequence(cache.starts) : Ints(lengths.batch, 0), held};
  if (cache.total) writing.rows = std::max(held, ReadInts(Reshape(host.Get(cache.total), {}))[0]);
  if (cache.growth == Growth::kWindowed && std::ranges::max(writing.starts) + lengths.tokens > held) {
    writing.rows += lengths.tokens;
    writing.evicted = for_each_sequence({cache.starts.value, Role::kEvicted});
  }
  const auto is_evictable = [&](int64_t count) { return count >= 0 && count <= writing.rows; };
  for (const int64_t start : writing.starts) {
    if (start < 0 || start > std::min(held, writing.rows - lengths.tokens) || writing.rows > INT32_MAX ||
        !std::ranges::all_of(writing.evicted, is_evictable))
      Refuse("{} new rows from row {} on do not fit a cache of {}", lengths.tokens, start, writing.rows);
  }
  return writing;
}

Sight::Sight(const Form& form, const Mask& mask, Writing writing, Host& host, const Lengths& lengths)
    : form_(form),
      mask_(mask),
      grows_(form.caches[mask.cache].grows()),
      writing_(std::move(writing)),
      batch_(lengths.batch),
      tokens_(lengths.tokens),
      bias_heads_(mask.is_by_head ? mask.heads : 1),
      columns_(form.caches[mask.cache].growth == Growth::kGrouped ? lengths.past + tokens_ : writing_.rows),
      is_padding_(batch_ * tokens_) {
  const auto bounds = [&](const HostResult& result, int64_t open) {
    if (!result) return Ints(batch_ * tokens_, open);
    return ReadInts(Reshape(BroadcastTo(host.Get(result), {batch_, 1, tokens_, 1}), {batch_ * tokens_}));
  };
  const Ints first = bounds(mask.first, 0), last = bounds(mask.last, columns_ - 1);
  for (size_t i = 0; i < first.size(); ++i) {
    spans_.push_back({static_cast<int32_t>(std::clamp<int64_t>(first[i], 0, columns_)),
                      static_cast<int32_t>(std::clamp<int64_t>(last[i], -1, columns_ - 1))});
  }
  if (!mask.terms.empty()) ReadBias(host);
  for (int64_t sequence = 0; sequence < batch_; ++sequence) {
    for (int64_t token = 0; token < tokens_; ++token) Trim(sequence, token);
  }
}

void Sight::ReadBias(Host& host) {
  const Value zero = Tensor(host.graph(), {DType::kFloat32, {}}, {0});
  Value bias = zero;
  for (const auto& [kind, result, number, is_flat] : mask_.terms) {
    Value tensor = result ? host.Get(result) : zero;
    if (is_flat && tensor.rank() == 3 && tensor.dim(0) > 1)
      tensor = Reshape(tensor, {batch_, mask_.heads, tensor.dim(1), tensor.dim(2)});
    if (kind == Term::Kind::kAdd) {
      tensor = Cast(tensor, DType::kFloat32);
      if (number != 1) tensor = tensor * number;
      bias = bias == zero ? tensor : bias + tensor;
    } else if (kind == Term::Kind::kFloor) {
      bias = Max(bias, number);
    } else {
      bias = kind == Term::Kind::kFillIfTrue ? Select(tensor, number, bias) : Select(tensor, bias, number);
    }
  }
  const Shape shape{batch_, bias_heads_, tokens_, columns_};
  bias_ = Reshape(BroadcastTo(bias, shape), shape)->constant->Read();
}

const float* Sight::BiasAt(int64_t sequence, int64_t head, int64_t token) const {
  return bias_.as<float>().data() + ((sequence * bias_heads_ + head % bias_heads_) * tokens_ + token) * columns_;
}

// Narrows a query's span to the keys that its bias does not hide.
void Sight::Trim(int64_t sequence, int64_t token) {
  Span& span = spans_[sequence * tokens_ + token];
  Span seen = bias_.size > 0 ? Span{span.last + 1, span.first - 1} : span;
  double highest = bias_.size > 0 ? -INFINITY : 0;
  for (int64_t head = 0; bias_.size > 0 && head < bias_heads_ && span.first <= span.last; ++head) {
    const float *row = BiasAt(sequence, head, token), *begin = row + span.first, *end = row + span.last + 1;
    const double best = *std::max_element(begin, end);
    highest = std::max(highest, best);
    const auto is_hidden = [&](float bias) { return bias < best - kHiding || bias == -INFINITY; };
    while (begin < end && is_hidden(*begin)) ++begin;
    while (begin < end && is_hidden(end[-1])) --end;
    if (begin < end)
      seen = {std::min(seen.first, static_cast<int32_t>(begin - row)),
              std::max(seen.last, static_cast<int32_t>(end - row - 1))};
  }
  span = seen;
  const bool is_empty = span.first > span.last;
  if (is_empty && !mask_.zero_if_hidden) Refuse("its mask hides every key from a query, which gives NaN");
  has_blank_query_ = has_blank_query_ || is_empty || highest < kSwallowing;

  // A query whose keys are all hidden sees them all alike. It is padding, and nothing reads its result.
  is_padding_[sequence * tokens_ + token] = highest < -kHiding;
  const int64_t written = grows_ ? writing_.starts[sequence] + tokens_ : columns_;
  if (!is_empty && span.last >= written && highest >= -kHiding) Refuse("a query sees rows beyond the new ones");
  span.last = static_cast<int32_t>(std::min<int64_t>(span.last, written - 1));
}

bool Sight::MayCutBefore(int64_t token) const {
  for (int64_t sequence = 0; grows_ && sequence < batch_; ++sequence) {
    for (int64_t i = sequence * tokens_; i < sequence * tokens_ + token; ++i) {
      if (!is_padding_[i] && spans_[i].last >= writing_.starts[sequence] + token) return false;
    }
  }
  return true;
}

int64_t Sight::EndOfKeys(int64_t sequence) const {
  return std::ranges::max(std::span(spans_).subspan(sequence * tokens_, tokens_), {}, &Span::last).last + 1;
}

void Sight::AddInputs(const GraphKey& key, const Chunk& chunk, int64_t cached_rows, std::vector<Blob>& tensors) const {
  if (key.storage == Storage::kInPlace) return AddInputsInPlace(chunk, cached_rows, tensors);
  AddMirroredInputs(key, chunk, tensors);
}

void Sight::AddInputsInPlace(const Chunk& chunk, int64_t cached_rows, std::vector<Blob>& tensors) const {
  std::vector<int32_t> starts;
  std::vector<Span> spans;
  for (int64_t sequence = 0; sequence < batch_; ++sequence) {
    starts.push_back(static_cast<int32_t>(writing_.starts[sequence] + chunk.first));
    const auto end = static_cast<int32_t>(starts.back() + chunk.tokens);
    for (const Span& span : std::span(spans_).subspan(sequence * tokens_ + chunk.first, chunk.tokens))
      spans.push_back({span.first, std::min(span.last, end - 1)});
  }
  tensors.push_back(BlobOf(std::vector{static_cast<int32_t>(cached_rows), static_cast<int32_t>(columns_)}));
  tensors.push_back(BlobOf(starts));
  tensors.push_back(BlobOf(spans));
  if (bias_.size == 0) return;
  if (chunk.tokens == tokens_) return tensors.push_back(bias_);
  const int64_t planes = batch_ * bias_heads_, width = chunk.tokens * columns_;
  auto part = Allocate(planes * width * sizeof(float));
  CopyStrided({planes, width}, sizeof(float), BiasAt(0, 0, chunk.first), {tokens_ * columns_, 1}, part.get(),
              {width, 1});
  tensors.push_back({std::move(part), planes * width * sizeof(float)});
}

void Sight::AddMirroredInputs(const GraphKey& key, const Chunk& chunk, std::vector<Blob>& tensors) const {
  const TensorType type = MaskTypes(form_, mask_, key)[0];
  const int64_t width = type.shape[3], capacity = key.CapacityOf(form_.caches[mask_.cache]);
  const int64_t heads = type.count() / width / batch_ / chunk.tokens;
  const size_t row_bytes = width * SizeOf(type.dtype), plane_bytes = chunk.tokens * row_bytes;
  auto bias = Allocate(type.bytes());
  std::vector<float> values(width), keeps_query, keeps_result;
  for (int64_t plane = 0; plane < batch_ * heads; ++plane) {
    const int64_t sequence = plane / heads, head = plane % heads;
    std::byte* const target = bias.get() + plane * plane_bytes;
    if (head >= bias_heads_) {
      std::memcpy(target, target - plane_bytes, plane_bytes);
      for (std::vector<float>* keeps : {&keeps_query, &keeps_result}) {
        for (int64_t row = 0; row < chunk.tokens; ++row) keeps->push_back(float{keeps->end()[-chunk.tokens]});
      }
      continue;
    }
    // Keys from `cached` on are the chunk's own, and the one at `origin` would be its first.
    const int64_t origin = writing_.starts[sequence] + chunk.first;
    const int64_t cached = grows_ ? writing_.starts[sequence] + chunk.done() : columns_;
    for (int64_t row = 0; row < chunk.tokens; ++row) {
      const int64_t token = chunk.TokenAt(row);
      const Span span = spans_[sequence * tokens_ + token];
      const int64_t end = std::min<int64_t>(span.last + 1, grows_ ? origin + chunk.tokens : columns_);
      const float* given = bias_.size > 0 && span.first < end ? BiasAt(sequence, head, token) : nullptr;
      // Moving the best bias to zero changes no softmax, and keeps the others precise in fp16.
      const float best = given ? *std::max_element(given + span.first, given + end) : 0;
      std::ranges::fill(values, span.first < end ? kHiddenBias : 0);
      for (int64_t column = span.first; column < end; ++column) {
        const float relative = !given || given[column] == best ? 0 : given[column] - best;
        values[column < cached ? column : capacity + column - origin] = std::max(relative, kHiddenBias);
      }
      CastElements(DType::kFloat32, values.data(), type.dtype, target + row * row_bytes, width);
      keeps_query.push_back(best < kSwallowing ? 0 : 1);
      keeps_result.push_back(span.first >= end || best == -INFINITY ? 0 : 1);
    }
  }
  tensors.push_back({std::move(bias), type.bytes()});
  const auto add_factors = [&](const std::vector<float>& factors) {
    auto bytes = Allocate(factors.size() * SizeOf(type.dtype));
    CastElements(DType::kFloat32, factors.data(), type.dtype, bytes.get(), std::ssize(factors));
    tensors.push_back({std::move(bytes), factors.size() * SizeOf(type.dtype)});
  };
  if (MayMuteQueries(mask_, key)) add_factors(keeps_query);
  if (MayMuteResult(mask_, key)) add_factors(keeps_result);
}

}  // namespace hb::decoder
