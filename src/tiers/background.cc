#include "tiers/background.h"

#include <set>

#include "base/cancel.h"
#include "base/fork.h"
#include "base/system.h"

namespace hb {
namespace {

struct AllBackgrounds {
  std::mutex mutex;
  std::set<Background*> live;
  std::atomic<bool> is_busy = false;  // some job is running
};

AllBackgrounds& BackgroundsOfProcess() {
  static auto& local = *new ProcessLocal<AllBackgrounds>;
  return local.get();
}

// A thread that went on inside a backend's library would find its data freed by the library's exit handlers.
void StopAllAtExit() {
  AllBackgrounds& all = BackgroundsOfProcess();
  const std::lock_guard lock(all.mutex);
  for (Background* background : all.live) background->Stop();
}

void RunInTurn(BackgroundJob& job) {
  std::atomic<bool>& is_busy = BackgroundsOfProcess().is_busy;
  while (is_busy.exchange(true)) {
    if (job.is_cancelled) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(kCancelPollMs));
  }
  const std::shared_ptr<void> turn(nullptr, [&](void*) { is_busy = false; });
  const BackgroundScope scope(job.is_cancelled);
  try {
    if (!job.is_cancelled) job.work();
  } catch (const Cancelled&) {
    return;
  }
}

}  // namespace

Background::Background() {
  AllBackgrounds& all = BackgroundsOfProcess();
  const std::lock_guard lock(all.mutex);
  all.live.insert(this);
}

Background::~Background() {
  AllBackgrounds& all = BackgroundsOfProcess();
  const std::lock_guard lock(all.mutex);
  Stop();
  all.live.erase(this);
}

void Background::Submit(std::shared_ptr<BackgroundJob> job) {
  // Exit handlers run in reverse order, and by now the backend's libraries have registered theirs.
  [[maybe_unused]] static const bool is_registered = (CallBeforeLibrariesUnload(StopAllAtExit), true);
  const std::lock_guard lock(mutex_);
  if (is_stopped_) return;
  if (jobs_.empty()) {
    if (thread_.joinable()) thread_.join();
    thread_ = std::thread(&Background::Serve, this);
  }
  jobs_.push_back(std::move(job));
}

void Background::Serve() {
  for (std::unique_lock lock(mutex_); !jobs_.empty(); jobs_.pop_front()) {
    BackgroundJob& job = *jobs_.front();
    lock.unlock();
    RunInTurn(job);
    job.work = nullptr;
    lock.lock();
  }
}

void Background::Stop() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  for (const std::shared_ptr<BackgroundJob>& job : jobs_) job->is_cancelled = true;
  std::thread thread = std::move(thread_);
  lock.unlock();
  if (thread.joinable()) thread.join();
}

}  // namespace hb
