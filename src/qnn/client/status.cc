#include "qnn/client/status.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/text.h"

namespace hb::qnn {
namespace {

struct Meaning {
  uint32_t first, last;
  std::string_view text, advice;
};

constexpr std::string_view kDoctor = "Run `hexbridge doctor`, which checks the libraries and the driver.";
constexpr std::string_view kReinstall =
    "Install Qualcomm's libraries again, all from one release, and update the driver.";
constexpr std::string_view kRecompile = "Compile the original model again for this chip and SDK.";
constexpr std::string_view kNarrowDown =
    "`hexbridge repro` finds the nodes at fault, and keep_on_cpu routes round them.";

// The first row that holds the code applies.
constexpr Meaning kMeanings[] = {
    {1000, 1000, "not supported by this backend", kDoctor},
    {1002, 1002, "out of memory, or an operator that the compiler cannot build",
     "Destroy sessions that are no longer needed, or use smaller shapes. On a device, a missing Skel library gives "
     "this too."},
    {1003, 1003, "the operating system or the link to the NPU failed", kDoctor},
    {1004, 1005, "a bad argument, or a call at the wrong time", kNarrowDown},
    {1006, 1006, "this platform is not supported", kDoctor},
    {1007, 1007, "the NPU restarted", "Run again. If it recurs, `hexbridge repro` finds the nodes that crash it."},
    {1008, 1008, "library versions do not match", kDoctor},
    {1009, 1009, "another copy of the library is loaded, or the Prepare library is missing", kDoctor},
    {1010, 1010, "a resource is unavailable", "Close other applications that use the NPU."},
    {1011, 1011, "the NPU crashed and did not recover", "Create the session again, or restart the device."},
    {1100, 1100, "an unclassified failure, often exhausted resources",
     "Destroy sessions that are no longer needed. Otherwise `hexbridge repro` finds the nodes at fault."},
    {3110, 3110, "an operator failed validation", kNarrowDown},
    {4000, 4000, "the backend cannot start", kDoctor},
    {4005, 4009, "an op package is missing, repeated or of the wrong version", "Check the option op_packages."},
    {4000, 4999, "a backend error", kDoctor},
    {5004, 5004, "the binary has an incompatible version", kRecompile},
    {5005, 5005, "the binary could not be loaded", kRecompile},
    {5008, 5008, "the binary was made for another device", kRecompile},
    {5000, 5999, "a context error", kDoctor},
    {6000, 6000, "a bad argument or input value", "Check the inputs, indices above all."},
    {6001, 6001, "a bad graph handle, or a graph that is too large",
     "Destroy sessions that are no longer needed, or use smaller shapes."},
    {6002, 6002, "the binary has no such graph", kRecompile},
    {6020, 6022, "the graph could not be built, optimised or finalized", kNarrowDown},
    {6031, 6031, "the run was aborted", "Run again."},
    {6033, 6033, "the run timed out", "Raise run_timeout_s, or use smaller shapes."},
    {6000, 6999, "a graph error", kNarrowDown},
    {7000, 7999, "a tensor was refused", kNarrowDown},
    {8000, 8999, "shared memory could not be registered", "Turn enable_htp_shared_memory_allocator off."},
    {12000, 12999, "a profiling error", "Set profiling_level=off."},
    {13000, 13999, "a power vote was refused", "Set htp_performance_mode=default."},
    {14001, 14001, "a bad device configuration", kDoctor},
    {14000, 14999, "the device is unavailable", kDoctor},
    {30000, 49999, "the binary is malformed", kRecompile},
    {0, UINT32_MAX, "not a published code", kDoctor},
};

const Meaning& MeaningOf(uint32_t code) {
  return *std::find_if(std::begin(kMeanings), std::end(kMeanings),
                       [&](const Meaning& row) { return code >= row.first && code <= row.last; });
}

thread_local std::vector<std::string> lines;

}  // namespace

bool BackendError::is_exhaustion() const {
  return code == abi::kOutOfMemory || code == abi::kUnavailable || code == abi::kGeneralFailure ||
         code == abi::kBadGraphHandle;
}

bool BackendError::is_passing() const {
  return is_exhaustion() || code == abi::kSystemFailure || code == abi::kRestarted || code == abi::kCrashed;
}

void KeepLogLine(const char* format, abi::LogLevel, uint64_t, va_list arguments) {
  constexpr size_t kLines = 8;
  char buffer[1024];
  std::vsnprintf(buffer, sizeof buffer, format, arguments);
  std::string_view line = Trim(buffer);
  for (const std::string_view tag : {"QnnDsp", "<E>", "<W>"}) {
    if (line.starts_with(tag)) line = Trim(line.substr(tag.size()));
  }
  // HTP logs this harmless line at error level in every finalize.
  if (line.empty() || line.find("unexpected GraphHtpSettings option") != std::string_view::npos) return;
  if (std::ranges::find(lines, line) != lines.end()) return;
  // The first lines hold the cause and the last say where it ended, so a line from the middle is dropped.
  if (lines.size() == kLines) lines.erase(lines.begin() + kLines / 2);
  lines.emplace_back(line);
}

const std::vector<std::string>& LogLines() { return lines; }

std::vector<std::string> TakeLogLines() { return std::exchange(lines, {}); }

void Check(abi::Status status, std::string_view step) {
  const uint32_t code = status & 0xFFFF;
  if (code == abi::kSuccess) return lines.clear();
  std::string said;
  for (const std::string& line : TakeLogLines()) said += (said.empty() ? " The backend said: " : " | ") + line;
  if (!said.empty() && !said.ends_with('.')) said += '.';
  if (code == abi::kOutOfMemory || code == abi::kGeneralFailure || code == abi::kBadGraphHandle) {
    said += fmt::format(" Live sessions: {}.", live_sessions.load());
  }
  const Meaning& meaning = MeaningOf(code);
  throw BackendError(fmt::format("{} failed with QNN error {} ({}).{}", step, code, meaning.text, said),
                     is_in_doctor && meaning.advice == kDoctor ? kReinstall : meaning.advice, code);
}

std::string RefusalReason(abi::Status status) {
  const std::vector<std::string> said = TakeLogLines();
  const uint32_t code = status & 0xFFFF;
  return fmt::format("QNN error {}: {}", code, said.empty() ? MeaningOf(code).text : said[0]);
}

}  // namespace hb::qnn
