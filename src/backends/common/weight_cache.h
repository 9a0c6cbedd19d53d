// A cache for what a backend makes from constants, such as packed weights. Plans for different input shapes share its
// entries, and an entry is freed with the last plan that uses it.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "base/digest.h"

namespace hb::backend {

// Builds the key of a cache entry from the keys of its constants and from whatever else decides its bytes.
class WeightKey {
 public:
  // `kind` tells apart the things that can be made from the same constants. Each kind must have one C++ type.
  explicit WeightKey(std::string_view kind) : digest_(Hash(kind)) {}

  WeightKey& Add(const Digest& digest);
  WeightKey& Add(std::initializer_list<int64_t> numbers) { return AddArray(std::span(numbers)); }
  template <class T>
  WeightKey& AddArray(std::span<const T> values) {
    return Add(Hash({reinterpret_cast<const char*>(values.data()), values.size_bytes()}));
  }
  const Digest& digest() const { return digest_; }

 private:
  Digest digest_;
};

class WeightCache {
 public:
  // Returns what is cached under `key`. If there is nothing, it caches and returns the result of `make`, a shared
  // pointer to T. Other threads wait while `make` runs, so that no weight is ever held twice. `make` may use the cache
  // itself.
  template <class T, class Make>
  std::shared_ptr<const T> Get(const Digest& key, Make&& make) {
    const std::lock_guard lock(mutex_);
    if (auto found = Find(key)) return std::static_pointer_cast<const T>(std::move(found));
    std::shared_ptr<const T> made = make();
    Insert(key, made);
    return made;
  }

 private:
  std::shared_ptr<const void> Find(const Digest& key) const;
  void Insert(const Digest& key, const std::shared_ptr<const void>& value);

  std::recursive_mutex mutex_;
  std::unordered_map<Digest, std::weak_ptr<const void>> entries_;
  size_t sweep_at_ = 1024;
};

}  // namespace hb::backend
