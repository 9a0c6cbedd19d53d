#include "backends/common/weight_cache.h"

namespace hb::backend {

WeightKey& WeightKey::Add(const Digest& digest) {
  const Digest both[] = {digest_, digest};
  digest_ = Hash({reinterpret_cast<const char*>(both), sizeof(both)});
  return *this;
}

std::shared_ptr<const void> WeightCache::Find(const Digest& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : found->second.lock();
}

void WeightCache::Insert(const Digest& key, const std::shared_ptr<const void>& value) {
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 1024;
  }
  entries_[key] = value;
}

}  // namespace hb::backend
