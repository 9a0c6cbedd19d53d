#include "qnn/client/npu_memory.h"

#include <algorithm>
#include <thread>

#include "base/fork.h"
#include "base/process.h"
#include "qnn/client/status.h"

namespace hb::qnn {
namespace {

struct Tenants {
  // Held through each load too, so that no load fails for memory that another, unfinished one has taken.
  std::mutex mutex;
  std::vector<Tenancy*> all;
  std::atomic<uint64_t> clock = 0;
};

Tenants& TenantsOfProcess() {
  static auto& local = *new ProcessLocal<Tenants>;
  return local.get();
}

}  // namespace

Tenancy::Tenancy(const Backend& backend, std::function<Answer()> leave) : backend_(backend), leave_(std::move(leave)) {
  const std::lock_guard lock(TenantsOfProcess().mutex);
  TenantsOfProcess().all.push_back(this);
}

Tenancy::~Tenancy() {
  const std::lock_guard lock(TenantsOfProcess().mutex);
  std::erase(TenantsOfProcess().all, this);
}

void Tenancy::Touch() { last_used_ = ++TenantsOfProcess().clock; }

bool Tenancy::EvictAnother() {
  // A context that is running is waited for, but not for ever, since a run may hang.
  constexpr double kPatienceSeconds = 10;
  for (const auto start = Clock::now();; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    std::vector<std::pair<uint64_t, Tenancy*>> loaded;
    for (Tenancy* other : TenantsOfProcess().all) {
      const uint64_t used = other->last_used_;
      if (used != 0 && &other->backend_ == &backend_) loaded.emplace_back(used, other);
    }
    std::ranges::sort(loaded);
    bool is_any_busy = false;
    for (const auto& [used, other] : loaded) {
      const Answer answer = other->leave_();
      if (answer == Answer::kLeft) return true;
      is_any_busy = is_any_busy || answer == Answer::kBusy;
    }
    if (!is_any_busy || SecondsSince(start) > kPatienceSeconds) return false;
  }
}

int Tenancy::MoveIn(const std::function<void()>& load) {
  const std::lock_guard lock(TenantsOfProcess().mutex);
  for (int evicted = 0;; ++evicted) {
    try {
      load();
      Touch();
      return evicted;
    } catch (const BackendError& error) {
      if (!error.is_exhaustion() || !EvictAnother()) throw;
    }
  }
}

}  // namespace hb::qnn
