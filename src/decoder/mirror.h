// A copy of one cache in the layout and type that the NPU reads.
//
// The caller owns the cache, and may edit, reorder or rewind it between steps. An equal address proves nothing, so each
// step hashes the rows in use, and converts only the blocks of rows that have changed.
#pragma once

#include "base/digest.h"
#include "ir/range.h"
#include "runtime/run_args.h"

namespace hb::decoder {

class Mirror {
 public:
  // `type` is as CacheType gives it, and `memory` has room for it.
  Mirror(TensorType type, bool is_transposed, std::shared_ptr<std::byte> memory);

  // Makes the first rows[sequence] rows equal to those of `cache`, and the others zero. It reads no other row of the
  // cache. `is_unedited` promises that the rows of the last update are still the same.
  void Update(const InputTensor& cache, const Ints& rows, bool is_unedited);

  InputTensor tensor() const { return {type_.dtype, type_.shape, memory_.get()}; }
  // Of the rows in use, as the cache has them.
  const ValueRange& range() const { return range_; }

 private:
  struct Block {
    int64_t rows = 0;
    Digest digest;
    ValueRange range;
  };

  // Writes `count` rows from the scratch buffer into one head, from its row `first` on.
  void Store(int64_t head, int64_t first, int64_t count);
  void UpdateBlock(int64_t head, int64_t first, int64_t count, DType dtype, const char* source, bool is_unedited);

  TensorType type_;
  bool is_transposed_;
  int64_t capacity_, features_, blocks_per_head_;
  std::shared_ptr<std::byte> memory_;
  std::vector<std::byte> scratch_;  // for one block
  std::vector<Block> blocks_;
  ValueRange range_;
};

}  // namespace hb::decoder
