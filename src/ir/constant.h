#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/blob.h"
#include "base/digest.h"

namespace hb {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

// The bytes of a constant tensor, or a recipe for them.
//
// Folding a weight only writes a recipe, and the recipe's key follows from its sources. So importing a model again
// for a new shape touches no weight: a backend that knows the key already never asks for the bytes.
class Constant {
 public:
  using Recipe = std::function<Blob(const std::vector<Blob>& sources)>;

  // The key is the hash of the bytes.
  static ConstantPtr Of(Blob bytes);
  // `key` must determine the bytes. `recipe` may run many times, on any thread.
  static ConstantPtr Lazy(Digest key, size_t size, Recipe recipe, std::vector<ConstantPtr> sources = {});
  // A key that no other constant in this process has.
  static Digest FreshKey();

  // Equal keys mean equal bytes. Only within one process.
  const Digest& key() const { return key_; }
  size_t size() const { return size_; }
  // Whether Read is free.
  bool ready() const { return !recipe_; }
  // Runs the recipe; the result is not kept. It may borrow from a caller further up, so copy what must outlive them.
  Blob Read() const;

 private:
  Digest key_;
  size_t size_ = 0;
  int depth_ = 0;
  Blob bytes_;
  Recipe recipe_;
  std::vector<ConstantPtr> sources_;
};

}  // namespace hb
