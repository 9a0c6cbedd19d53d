// Living through fork(). A fork has its parent's memory but only one of its threads, so a lock that another thread held
// stays held for ever, and a thread that an object started cannot be joined.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

namespace hb {

// Remembers the process in which it was made.
class ProcessStamp {
 public:
  ProcessStamp();
  // Whether this is a fork of that process.
  bool IsInherited() const;
  // Whether an ActiveCall lived at such a fork, so that what was made before it may be locked or half changed.
  bool WasForkedInCall() const;

 private:
  int forks_;
};

// Lives for as long as its thread may hold one of our locks.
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

// The one T that all its owners in this process share. It ends with the last of them.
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
