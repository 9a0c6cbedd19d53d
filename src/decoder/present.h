// Writing the new version of one cache, which exporters call the present, into the caller's buffer.
#pragma once

#include "decoder/sight.h"

namespace hb::decoder {

class Present {
 public:
  // `output` has the type that TypeOf gives. It may be the buffer of a past of the same shape.
  Present(Growth growth, const Writing& writing, const InputTensor& past, int64_t tokens, std::byte* output);

  static TensorType TypeOf(Growth growth, const Writing& writing, const InputTensor& past);

  // These are called in order, Append once for each chunk. They throw nothing.
  void CopyPast(const InputTensor& past) const;
  // `rows` are those that a graph gives for the chunk.
  void Append(const Chunk& chunk, const std::byte* rows) const;
  void Finish() const;

  // The rows so far, for the next chunk to read.
  InputTensor tensor() const { return {type_.dtype, type_.shape, rows_}; }

 private:
  Growth growth_;
  const Writing& writing_;
  int64_t tokens_, output_rows_;
  TensorType type_;  // of `rows_`
  size_t row_bytes_;
  std::byte* output_;
  // A windowed cache that overflows is written at its full length first, since the step may still read what it evicts.
  std::shared_ptr<std::byte> staging_;
  std::byte* rows_;
};

}  // namespace hb::decoder
