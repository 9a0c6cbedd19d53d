#include "base/fork.h"

#include "base/system.h"

namespace hb {
namespace {

// How many forks lie between the process that loaded this library and this one, and the number of the last of those
// forks that happened during an ActiveCall.
std::atomic<int> fork_count, last_fork_in_call;
std::atomic<int> active_calls;

void WatchForForks() {
  [[maybe_unused]] static const bool is_watching = [] {
    CallInEachFork([] {
      ++fork_count;
      if (active_calls.exchange(0) > 0) last_fork_in_call = fork_count.load();
    });
    return true;
  }();
}

}  // namespace

ProcessStamp::ProcessStamp() : forks_(fork_count) { WatchForForks(); }
bool ProcessStamp::IsInherited() const { return forks_ != fork_count; }
bool ProcessStamp::WasForkedInCall() const { return forks_ < last_fork_in_call; }

ActiveCall::ActiveCall() { ++active_calls; }
ActiveCall::~ActiveCall() { --active_calls; }

}  // namespace hb
