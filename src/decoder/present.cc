#include "decoder/present.h"

#include <cstring>

namespace hb::decoder {

TensorType Present::TypeOf(Growth growth, const Writing& writing, const InputTensor& past) {
  const Shape shape = past.type().shape;
  return {past.dtype, growth == Growth::kWindowed ? shape : With(shape, 2, writing.rows)};
}

Present::Present(Growth growth, const Writing& writing, const InputTensor& past, int64_t tokens, std::byte* output)
    : growth_(growth),
      writing_(writing),
      tokens_(tokens),
      output_rows_(TypeOf(growth, writing, past).shape[2]),
      type_(past.dtype, {past.shape[0], past.shape[1], writing.rows, past.shape[3]}),
      row_bytes_(past.shape[3] * SizeOf(past.dtype)),
      output_(output),
      staging_(writing.rows > output_rows_ ? Allocate(type_.bytes()) : nullptr),
      rows_(staging_ ? staging_.get() : output) {}

// GroupQueryAttention keeps only the rows before the new ones, and clears the rest.
void Present::CopyPast(const InputTensor& past) const {
  if (past.data == rows_) return;
  const bool is_grouped = growth_ == Growth::kGrouped || growth_ == Growth::kWindowed;
  const auto* source = static_cast<const std::byte*>(past.data);
  for (int64_t head = 0; head < past.shape[0] * past.shape[1]; ++head) {
    std::byte* const target = rows_ + head * writing_.rows * row_bytes_;
    const int64_t kept = is_grouped ? writing_.starts[head / past.shape[1]] : past.shape[2], end = kept + tokens_;
    if (kept > 0) std::memcpy(target, source + head * past.shape[2] * row_bytes_, kept * row_bytes_);
    if (is_grouped) std::memset(target + end * row_bytes_, 0, (writing_.rows - end) * row_bytes_);
  }
}

void Present::Append(const Chunk& chunk, const std::byte* rows) const {
  const int64_t groups = type_.shape[1], padding = chunk.done() - chunk.first;
  for (int64_t head = 0; head < type_.shape[0] * groups; ++head) {
    std::memcpy(rows_ + (head * writing_.rows + writing_.starts[head / groups] + chunk.done()) * row_bytes_,
                rows + (head * chunk.tokens + padding) * row_bytes_, (chunk.tokens - padding) * row_bytes_);
  }
}

void Present::Finish() const {
  const int64_t groups = type_.shape[1];
  for (int64_t head = 0; staging_ && head < type_.shape[0] * groups; ++head) {
    const int64_t evicted = writing_.evicted[head / groups], kept = std::min(output_rows_, writing_.rows - evicted);
    std::byte* const target = output_ + head * output_rows_ * row_bytes_;
    std::memcpy(target, rows_ + (head * writing_.rows + evicted) * row_bytes_, kept * row_bytes_);
    std::memset(target + kept * row_bytes_, 0, (output_rows_ - kept) * row_bytes_);
  }
}

}  // namespace hb::decoder
