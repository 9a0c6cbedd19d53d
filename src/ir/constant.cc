#include "ir/constant.h"

#include <atomic>
#include <random>
#include <unordered_map>

#include "base/cancel.h"

namespace hb {
namespace {

// A longer chain of generators is evaluated at once, which bounds the recursion in Read and in the destructor.
constexpr int kMaxGeneratorDepth = 64;

}  // namespace

ConstantPtr Constant::Of(Blob bytes) {
  auto constant = std::make_shared<Constant>();
  constant->key_ = Hash(bytes.view());
  constant->size_ = bytes.size;
  constant->bytes_ = std::move(bytes);
  return constant;
}

ConstantPtr Constant::Lazy(Digest key, size_t size, Generator generator, std::vector<ConstantPtr> sources) {
  auto constant = std::make_shared<Constant>();
  constant->key_ = key;
  constant->size_ = size;
  for (const ConstantPtr& source : sources) constant->depth_ = std::max(constant->depth_, source->depth_ + 1);
  constant->generator_ = std::move(generator);
  constant->sources_ = std::move(sources);
  return constant->depth_ < kMaxGeneratorDepth ? constant : Of(constant->Read());
}

Digest Constant::FreshKey() {
  // The provider and each backend have their own copy of this counter, and keys pass between them. A random number for
  // each library keeps their keys apart.
  static const uint64_t library = std::random_device()() * uint64_t{0x100000001};
  static std::atomic<uint64_t> next;
  return {next++, library};
}

Blob Constant::Read() const {
  if (ready()) return bytes_;
  // A source that several generators share is evaluated once, and dropped after its last reader.
  std::unordered_map<const Constant*, std::pair<int, Blob>> shared;
  const auto count = [&](const auto& self, const Constant& constant) -> void {
    if (shared[&constant].first++ > 0) return;
    for (const ConstantPtr& source : constant.sources_) self(self, *source);
  };
  const auto read = [&](const auto& self, const Constant& constant) -> Blob {
    if (constant.ready()) return constant.bytes_;
    auto& [readers, kept] = shared[&constant];
    if (!kept.data()) {
      std::vector<Blob> sources;
      for (const ConstantPtr& source : constant.sources_) sources.push_back(self(self, *source));
      ThrowIfCancelled();
      kept = constant.generator_(sources);
    }
    return --readers == 0 ? std::move(kept) : kept;
  };
  count(count, *this);
  return read(read, *this);
}

}  // namespace hb
