// Helpers for surviving fork(). The child has its parent's memory but only one of its threads, so a lock that another
// thread held stays held for ever, and a thread that an object started cannot be joined.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

namespace hb {

// Remembers the process in which it was made, so that its owner can tell when it has been inherited by a fork.
class ProcessStamp {
 public:
  ProcessStamp();
  // Whether the current process is a fork of the one that made the stamp.
  bool IsInherited() const;
  // Whether an ActiveCall was alive at a fork since the stamp was made. If so, objects from before that fork may be
  // locked or half changed.
  bool WasForkedInCall() const;

 private:
  int forks_;
};

// Marks a call into our library. Keep one alive for as long as the thread may hold one of our locks.
struct ActiveCall {
  ActiveCall();
  ActiveCall(const ActiveCall&) = delete;
  ~ActiveCall();
};

// A T for each process, made on first use. A fork abandons its parent's, without destroying it.
template <class T>
class ProcessLocal {
 public:
  ProcessLocal() = default;
  ProcessLocal(const ProcessLocal&) = delete;
  ~ProcessLocal() {
    if (Slot* slot = slot_; slot && !slot->stamp.IsInherited()) delete slot;
  }

  T& get() {
    Slot* slot = slot_;
    if (slot && !slot->stamp.IsInherited()) return slot->value;
    auto fresh = std::make_unique<Slot>();
    return slot_.compare_exchange_strong(slot, fresh.get()) ? fresh.release()->value : slot->value;
  }

 private:
  struct Slot {
    ProcessStamp stamp;
    T value;
  };
  std::atomic<Slot*> slot_ = nullptr;
};

// Returns the one T that all callers in this process share. It is made on demand, and destroyed with its last owner.
template <class T>
std::shared_ptr<T> SharedInstance() {
  struct Current {
    std::mutex mutex;
    std::weak_ptr<T> instance;
  };
  static auto& local = *new ProcessLocal<Current>;
  Current& current = local.get();
  const std::lock_guard lock(current.mutex);
  std::shared_ptr<T> instance = current.instance.lock();
  if (!instance) current.instance = instance = std::make_shared<T>();
  return instance;
}

}  // namespace hb
