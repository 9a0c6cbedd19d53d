#include "device/power_control.h"

#include "qnn/client/status.h"

namespace hb {
namespace {

constexpr uint32_t kLowPriority = 0;

uint32_t PriorityOf(const std::string& name) {
  const std::map<std::string, uint32_t> numbers = {{"low", kLowPriority}, {"normal_low", 50},    {"normal", 100},
                                                   {"normal_high", 150},  {"high", 200},         {"high_plus", 300},
                                                   {"critical", 400},     {"critical_plus", 500}};
  return numbers.at(name);
}

bool AsksForPower(const RunOptions& run) { return !run.perf_mode.empty() || run.rpc_control_latency >= 0; }

}  // namespace

PowerControl::PowerControl(const Options& options, const Target& target, Diagnostics& diagnostics)
    : options_(options),
      backend_(*target.backend),
      diagnostics_(diagnostics),
      resting_mode_(options.htp_performance_mode) {
  priority_ = own_priority_ = backend_.kind == kHtp ? PriorityOf(options.qnn_context_priority) : 100;
  if (backend_.kind != kHtp) return;
  if (resting_mode_ != "default" || options.rpc_control_latency > 0) Vote(resting_mode_, options.rpc_control_latency);
  for (const std::string_view name : {"htp_performance_mode", "rpc_control_latency", "qnn_context_priority"}) {
    if (backend_.is_emulator() && options.given.contains(name)) {
      diagnostics.log.Warn("{} has no effect on the emulator, which has no clocks and no scheduler.", name);
    }
  }
}

uint32_t PowerControl::priority() const {
  const std::lock_guard lock(mutex_);
  return priority_;
}

void PowerControl::Track(const std::shared_ptr<qnn::Context>& context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(contexts_, [](const auto& known) { return known.expired(); });
  contexts_.push_back(context);
}

bool PowerControl::CanHonor(std::string_view request) {
  if (backend_.kind != kHtp || backend_.is_emulator()) {
    diagnostics_.WarnOnce(fmt::format("{} has no effect on {}: it is for a real NPU.", request,
                                      backend_.kind == kHtp ? "the emulator" : DescribeBackends(backend_.kind)));
  }
  return backend_.kind == kHtp;
}

// A vote that fails costs only speed, so the session goes on.
void PowerControl::Vote(std::string_view mode, int64_t rpc_latency) {
  try {
    if (!vote_) vote_.emplace(backend_, static_cast<int>(options_.device_id));
    vote_->Set(mode, static_cast<uint32_t>(rpc_latency));
  } catch (const qnn::BackendError& error) {
    if (!backend_.is_emulator())
      diagnostics_.WarnOnce(fmt::format("The performance mode {} has no effect. {}", mode, error.what()));
  }
}

void PowerControl::BeginRun(const RunOptions& run) {
  if (!AsksForPower(run)) return;
  const std::lock_guard lock(mutex_);
  ++voting_runs_;
  if (!CanHonor(run.perf_mode.empty() ? "qnn.rpc_control_latency" : "qnn.htp_perf_mode (qnn.perf_mode)")) return;
  Vote(run.perf_mode.empty() ? resting_mode_ : run.perf_mode,
       run.rpc_control_latency >= 0 ? run.rpc_control_latency : options_.rpc_control_latency);
}

void PowerControl::EndRun(const RunOptions& run) {
  if (!AsksForPower(run) && run.perf_mode_post_run.empty()) return;
  const std::lock_guard lock(mutex_);
  if (AsksForPower(run) && voting_runs_ > 0) --voting_runs_;
  if (!run.perf_mode_post_run.empty() && CanHonor("qnn.htp_perf_mode_post_run")) resting_mode_ = run.perf_mode_post_run;
  if (voting_runs_ == 0 && backend_.kind == kHtp) Vote(resting_mode_, options_.rpc_control_latency);
}

void PowerControl::Change(const RunOptions& dynamic) {
  const std::lock_guard lock(mutex_);
  if (!dynamic.perf_mode.empty() && CanHonor("ep.dynamic.qnn_htp_performance_mode")) {
    resting_mode_ = dynamic.perf_mode == "default" ? options_.htp_performance_mode : dynamic.perf_mode;
    if (voting_runs_ == 0) Vote(resting_mode_, options_.rpc_control_latency);
  }
  if (dynamic.workload_type.empty() || !CanHonor("ep.dynamic.workload_type")) return;
  priority_ = dynamic.workload_type == "efficient" ? kLowPriority : own_priority_;
  try {
    for (const auto& known : contexts_) {
      if (const auto context = known.lock()) context->SetPriority(priority_);
    }
  } catch (const qnn::BackendError&) {
    if (!backend_.is_emulator()) throw;
  }
}

}  // namespace hb
