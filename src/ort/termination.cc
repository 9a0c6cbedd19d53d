#include "ort/termination.h"

#include <set>

#include "base/export.h"
#include "base/fork.h"
#include "base/text.h"

namespace hb::ort {
namespace {

struct TerminableRun {
  // If another provider fails to begin a run, ONNX Runtime never calls OnRunEnd. So a thread that exits may still be
  // listed as running.
  ~TerminableRun() { EndTerminableRun(); }

  int64_t id = 0;  // 0 between runs
  std::atomic<bool> terminate = false;
};

struct TerminableRuns {
  std::mutex mutex;
  std::set<TerminableRun*> active;
};

TerminableRuns& RunsOfProcess() {
  static auto& local = *new ProcessLocal<TerminableRuns>;
  return local.get();
}

thread_local TerminableRun run_of_thread;

}  // namespace

void BeginTerminableRun(const OrtRunOptions* options) {
  EndTerminableRun();
  const char* text = options ? api->GetRunConfigEntry(options, "hexbridge.run_options_id") : nullptr;
  const int64_t id = text ? ParseInteger(text).value_or(0) : 0;
  if (id == 0) return;
  TerminableRuns& runs = RunsOfProcess();
  const std::lock_guard lock(runs.mutex);
  run_of_thread.id = id;
  run_of_thread.terminate = false;
  runs.active.insert(&run_of_thread);
}

void EndTerminableRun() {
  if (run_of_thread.id == 0) return;
  TerminableRuns& runs = RunsOfProcess();
  const std::lock_guard lock(runs.mutex);
  runs.active.erase(&run_of_thread);
  run_of_thread.id = 0;
}

const std::atomic<bool>* TerminateFlag() { return run_of_thread.id != 0 ? &run_of_thread.terminate : nullptr; }

}  // namespace hb::ort

// Terminates the active runs that have this id. One that has not begun yet needs nothing from us, because ONNX Runtime
// sees the flag before its first node.
HEXBRIDGE_EXPORT void HexbridgeTerminate(int64_t run_options_id) {
  hb::ort::TerminableRuns& runs = hb::ort::RunsOfProcess();
  const std::lock_guard lock(runs.mutex);
  for (hb::ort::TerminableRun* run : runs.active) {
    if (run->id == run_options_id) run->terminate = true;
  }
}
