#include "decoder/mirror.h"

#include <algorithm>
#include <cstring>

#include "ir/elements.h"
#include "ir/shape.h"

namespace hb::decoder {
namespace {

constexpr int64_t kBlockRows = 32;

// Adds the range of `rows` more rows to that of `held` rows.
void Widen(ValueRange& range, int64_t held, const ValueRange& more, int64_t rows) {
  range = {std::min(range.low, more.low), std::max(range.high, more.high), std::min(range.least, more.least),
           (range.mean * static_cast<double>(held) + more.mean * static_cast<double>(rows)) /
               static_cast<double>(held + rows),
           range.has_nan || more.has_nan};
}

}  // namespace

Mirror::Mirror(TensorType type, bool is_transposed, std::shared_ptr<std::byte> memory)
    : type_(std::move(type)),
      is_transposed_(is_transposed),
      capacity_(type_.shape[is_transposed ? 3 : 2]),
      features_(type_.shape[is_transposed ? 2 : 3]),
      blocks_per_head_(CeilDiv(capacity_, kBlockRows)),
      memory_(std::move(memory)),
      scratch_(kBlockRows * features_ * SizeOf(type_.dtype)),
      blocks_(type_.shape[0] * type_.shape[1] * blocks_per_head_) {
  std::memset(memory_.get(), 0, type_.bytes());
}

void Mirror::Store(int64_t head, int64_t first, int64_t count) {
  const Ints strides = is_transposed_ ? Ints{1, capacity_} : Ints{features_, 1};
  const size_t size = SizeOf(type_.dtype);
  std::byte* const target = memory_.get() + (head * capacity_ * features_ + first * strides[0]) * size;
  CopyStrided({count, features_}, size, scratch_.data(), {features_, 1}, target, strides);
}

void Mirror::UpdateBlock(int64_t head, int64_t first, int64_t count, DType dtype, const char* source,
                         bool is_unedited) {
  Block& block = blocks_[head * blocks_per_head_ + first / kBlockRows];
  const size_t row_bytes = features_ * SizeOf(dtype);
  if (block.rows > count) {
    std::ranges::fill(scratch_, std::byte{0});
    Store(head, first + count, block.rows - count);
    block = {};
  }
  if (block.rows > 0 && !is_unedited && Hash({source, block.rows * row_bytes}) != block.digest) block = {};
  const int64_t added = count - block.rows;
  if (added == 0) return;
  const char* const rows = source + block.rows * row_bytes;
  CastElements(dtype, rows, type_.dtype, scratch_.data(), added * features_);
  Store(head, first + block.rows, added);
  Widen(block.range, block.rows, ScanRange(dtype, rows, added * features_), added);
  block.rows = count;
  block.digest = Hash({source, count * row_bytes});
}

void Mirror::Update(const InputTensor& cache, const Ints& rows, bool is_unedited) {
  const int64_t groups = type_.shape[1];
  const size_t row_bytes = features_ * SizeOf(cache.dtype);
  ValueRange all;
  int64_t held = 0;
  for (int64_t head = 0; head < std::ssize(rows) * groups; ++head) {
    for (int64_t first = 0; first < capacity_; first += kBlockRows) {
      const int64_t count = std::clamp<int64_t>(rows[head / groups] - first, 0, kBlockRows);
      const char* source =
          count > 0 ? static_cast<const char*>(cache.data) + (head * cache.shape[2] + first) * row_bytes : nullptr;
      UpdateBlock(head, first, count, cache.dtype, source, is_unedited);
      if (count == 0) continue;
      Widen(all, held, blocks_[head * blocks_per_head_ + first / kBlockRows].range, count);
      held += count;
    }
  }
  range_ = held > 0 ? all : ValueRange{0, 0, 0};
}

}  // namespace hb::decoder
