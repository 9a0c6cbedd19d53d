#include "cues.h"

#include <atomic>
#include <csignal>
#include <thread>

#include "base/files.h"
#include "base/library.h"

namespace hb::shim {
namespace {

abi::LogCallback log_callback = nullptr;
std::atomic<abi::LogLevel> log_level = abi::LogLevel::kError;

void Say(abi::LogLevel level, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (log_callback && level <= log_level) log_callback(format, level, 0, arguments);
  va_end(arguments);
}

bool Selects(const Json& fault, const Json& nodes) {
  const auto matches = [&](const Json& node) {
    return node["op"] == fault.value("op", node["op"]) &&
           node["name"].get<std::string>().find(fault.value("node", "")) != std::string::npos;
  };
  if (!fault.contains("op") && !fault.contains("node") && !fault.contains("at_least")) return true;
  return std::count_if(nodes.begin(), nodes.end(), matches) >= fault.value("at_least", 1);
}

}  // namespace

Json Cues() { return Json::parse(ReadFile(OwnFolder() / "cues.json").view()); }

void Record(const std::string& call, Json details) {
  details["call"] = call;
  AppendToFile(OwnFolder() / "calls.jsonl", "", details.dump() + "\n");
}

void SetLog(abi::LogCallback callback) { log_callback = callback; }

void SetLogLevel(abi::LogLevel level) { log_level = level; }

void SayWarnings(const Json& lines) {
  for (const Json& line : lines) Say(abi::LogLevel::kWarning, "%s", line.get<std::string>().c_str());
}

abi::Status InjectFault(const std::string& call, const Json& nodes, uint64_t timeout_us) {
  static std::mutex mutex;
  static std::map<std::string, int> struck;
  for (const Json& fault : Cues().value("faults", Json::array())) {
    if (fault["call"] != call || !Selects(fault, nodes)) continue;
    if (const std::lock_guard lock(mutex); ++struck[fault.dump()] > fault.value("times", INT32_MAX)) continue;
    const Json& action = fault["do"];
    if (action == "crash") std::raise(SIGSEGV);
    if (action.is_number()) {
      Say(abi::LogLevel::kError, "the shim fails %s on cue", call.c_str());
      return action;
    }
    const auto duration = static_cast<uint64_t>(fault.value("seconds", 1e6) * 1e6);
    std::this_thread::sleep_for(std::chrono::microseconds(timeout_us ? std::min(timeout_us, duration) : duration));
    if (timeout_us && timeout_us < duration) return abi::kTimedOut;
  }
  return abi::kSuccess;
}

}  // namespace hb::shim
