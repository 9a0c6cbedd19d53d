#include "ort/watch.h"

#include <map>
#include <mutex>

#include "base/export.h"
#include "base/fork.h"

namespace hb::ort {
namespace {

struct WatchedSessions {
  std::mutex mutex;
  std::multimap<int64_t, Session*> by_number;  // a selection policy may give one session two of our providers
};

WatchedSessions& WatchedOfProcess() {
  static auto& local = *new ProcessLocal<WatchedSessions>;
  return local.get();
}

struct Announcement {
  int64_t number = 0;  // 0 for none
  Watcher watcher;
};

thread_local Announcement announced;

}  // namespace

Watch::Watch(Session& session) : session_(session) {
  if (announced.number == 0) return;
  session.SetWatcher(announced.watcher);
  WatchedSessions& watched = WatchedOfProcess();
  const std::lock_guard lock(watched.mutex);
  watched.by_number.emplace(announced.number, &session);
}

Watch::~Watch() {
  WatchedSessions& watched = WatchedOfProcess();
  const std::lock_guard lock(watched.mutex);
  std::erase_if(watched.by_number, [&](const auto& entry) { return entry.second == &session_; });
}

}  // namespace hb::ort

// It holds for the sessions that this thread creates, until it is called with the number 0. The texts are those of a
// Watcher, in UTF-8.
HEXBRIDGE_EXPORT void HexbridgeAnnounce(int64_t number, const char* group, const char* summary_file) noexcept {
  hb::ort::announced = {number, {group, summary_file}};
}

// The report as JSON, which lasts until this thread's next call. It is empty if the session has none.
HEXBRIDGE_EXPORT const char* HexbridgeReport(int64_t number) noexcept {
  const hb::ActiveCall call;
  thread_local std::string text;
  text.clear();
  hb::ort::WatchedSessions& watched = hb::ort::WatchedOfProcess();
  const std::lock_guard lock(watched.mutex);
  const auto [first, last] = watched.by_number.equal_range(number);
  for (auto entry = first; entry != last && text.empty(); ++entry) text = entry->second->ReportText();
  return text.c_str();
}
