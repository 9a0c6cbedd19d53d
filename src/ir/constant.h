// The data of constant tensors, which can be identified by a key without being computed or read.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/blob.h"
#include "base/digest.h"

namespace hb {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

// The bytes of a constant tensor, or a generator that computes them on demand.
//
// A model is imported again for each new shape, and transforming its weights each time would be slow. So folding a
// weight only records a generator, under a key that follows from the keys of its sources. A backend that already knows
// the key never asks for the bytes.
class Constant {
 public:
  using Generator = std::function<Blob(const std::vector<Blob>& sources)>;

  // A constant that holds `bytes`. Its key is their hash.
  static ConstantPtr Of(Blob bytes);
  // A constant that `recipe` computes from the bytes of `sources`. `key` must determine the result. The generator may
  // run many times, on any thread.
  static ConstantPtr Lazy(Digest key, size_t size, Generator generator, std::vector<ConstantPtr> sources = {});
  // A key that no other constant in this process has.
  static Digest FreshKey();

  // Equal keys mean equal bytes. A key is meaningful only within one process.
  const Digest& key() const { return key_; }
  size_t size() const { return size_; }
  // Whether the bytes are at hand, so that Read costs nothing.
  bool ready() const { return !generator_; }
  // Returns the bytes. A generator runs anew for each call. The result may borrow memory, such as an initializer of
  // ONNX Runtime's, so copy it if it must outlive that memory's owner.
  Blob Read() const;

 private:
  Digest key_;
  size_t size_ = 0;
  int depth_ = 0;
  Blob bytes_;
  Generator generator_;
  std::vector<ConstantPtr> sources_;
};

}  // namespace hb
