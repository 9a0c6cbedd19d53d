#include "report/shared_report.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>

#include "base/fork.h"
#include "base/paths.h"
#include "base/system.h"
#include "report/json_file.h"

namespace hb {
namespace {

constexpr JsonKind kReportKind{"a report", {"/target/backend", "/summary/nodes_on_backend", "/refused"}};
constexpr char kOthersKey[] = "other_sessions";
// Each write reads them all, so an application that makes sessions without end keeps only the latest.
constexpr size_t kMaxSessions = 256;

int64_t MicrosecondsNow() { return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1); }

// A process's number comes again, in a container on every run. So the time of its first session is noted with it.
int64_t ProcessEpoch() {
  struct Epoch {
    int64_t us = MicrosecondsNow();
  };
  static auto& local = *new ProcessLocal<Epoch>;
  return local.get().us;
}

// No two sessions of a process get the same time, however coarse the clock is.
int64_t UniqueTime() {
  static std::atomic<int64_t> latest;
  int64_t before = latest, now = 0;
  do {
    now = std::max(MicrosecondsNow(), before + 1);
  } while (!latest.compare_exchange_weak(before, now));
  return now;
}

// -1 if the report lacks it, as one of the first release does.
int64_t SessionNumber(const Json& report, const std::string& key) {
  const Json::json_pointer place("/session/" + key);
  return report.contains(place) && report[place].is_number_integer() ? report[place].get<int64_t>() : -1;
}

bool IsWorthKeeping(const Json& other, const Json& own) {
  const auto agree = [&](const std::string& key) { return SessionNumber(other, key) == SessionNumber(own, key); };
  const int64_t process = SessionNumber(other, "process");
  if (process <= 0) return false;
  if (agree("process")) return agree("process_epoch_us") && !agree("created_us");
  return other["session"].value("group", Json()) == own["session"]["group"] || IsProcessAlive(process);
}

std::vector<Json> ReportsIn(const Path& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return {};
  Json first = Json::parse(std::ifstream(path, std::ios::binary), nullptr, /*allow_exceptions=*/false);
  if (!first.is_object()) return {};
  std::vector<Json> reports;
  for (Json& other : first[kOthersKey]) reports.push_back(std::move(other));
  first.erase(kOthersKey);
  reports.push_back(std::move(first));
  return reports;
}

}  // namespace

Json NewSessionEntry(const std::string& model, const std::string& group) {
  return {{"model", model},
          {"process_epoch_us", ProcessEpoch()},
          {"created_us", UniqueTime()},
          {"process", ProcessId()},
          {"group", group.empty() ? std::to_string(ProcessId()) : group}};
}

void WriteSharedReport(const Path& path, Json report) {
  const Path target = FollowLinks(path);
  WhileFileIsLocked(target, [&] {
    std::vector<Json> reports = ReportsIn(target);
    std::erase_if(reports, [&](const Json& other) { return !IsWorthKeeping(other, report); });
    reports.push_back(std::move(report));
    std::ranges::stable_sort(reports, std::greater(), [](const Json& one) { return SessionNumber(one, "created_us"); });
    reports.resize(std::min(reports.size(), kMaxSessions));
    for (size_t i = 1; i < reports.size(); ++i) reports[0][kOthersKey].push_back(std::move(reports[i]));
    WriteJson(kReportKind, path, reports[0]);
  });
}

}  // namespace hb
