#include "qnn/client/power.h"

#include "qnn/client/status.h"

namespace hb::qnn {
namespace {

struct PowerMode {
  std::string_view name;
  uint32_t corner;  // the voltage, for the bus and the core alike
  uint32_t sleep_latency = 1000;
  bool scales = true;      // whether the NPU may adjust its clocks to the load
  uint32_t policy = 0x10;  // performance; 0x4 saves power
  uint32_t rpc_polling = 0;
};

constexpr PowerMode kModes[] = {
    {"burst", 0xA0, 40, false, 0x10, 9999},
    {"sustained_high_performance", 0xA0, 40, false},
    {"high_performance", 0x80, 100, false},
    {"balanced", 0x70},
    {"low_balanced", 0x60},
    {"high_power_saver", 0x50},
    {"power_saver", 0x40},
    {"low_power_saver", 0x30},
    {"extreme_power_saver", 0x10, 1000, true, 0x4},
};

// Polling is a setting of the whole process, which outlasts the vote that asked for it. So it is turned off explicitly,
// by the last vote that wants it.
std::mutex polling_mutex;
int polling_votes = 0;

}  // namespace

PowerVote::PowerVote(const Backend& backend, int device_id) : device_(device_id) {
  // Earlier chips refuse polling, and with it the whole vote.
  constexpr int kFirstArchWithPolling = 69;
  const std::optional<Chip> chip = backend.PresentChip(device_id);
  can_poll_ = !chip || chip->arch >= kFirstArchWithPolling;
  const void* infrastructure = nullptr;
  const auto get = backend.call.device_infrastructure;
  Check(get ? get(&infrastructure) : abi::Status{abi::kNotSupported}, "Reaching the NPU's power control");
  npu_ = static_cast<const abi::HtpInfrastructure*>(infrastructure);
  Check(npu_ && npu_->create_vote ? npu_->create_vote(device_, 0, &id_) : abi::Status{abi::kNotSupported},
        "Creating a power vote");
}

PowerVote::~PowerVote() {
  const std::lock_guard lock(polling_mutex);
  StopPolling();
  npu_->destroy_vote(id_);
}

abi::Status PowerVote::StopPolling() {
  if (!std::exchange(polls_, false) || --polling_votes > 0) return abi::kSuccess;
  const abi::HtpPowerConfig off{abi::HtpPowerConfig::kRpcPolling};
  const abi::HtpPowerConfig* configs[] = {&off, nullptr};
  return npu_->set_vote(id_, configs);
}

void PowerVote::Set(std::string_view mode, uint32_t rpc_latency) {
  if (mode == mode_ && rpc_latency == rpc_latency_) return;
  const PowerMode* row = std::ranges::find(kModes, mode, &PowerMode::name);
  const bool polls = row != std::end(kModes) && row->rpc_polling > 0 && can_poll_;
  const std::lock_guard lock(polling_mutex);
  const bool is_withdrawn = (mode == "default" && mode_ != mode) || (rpc_latency == 0 && rpc_latency_ != 0);
  const abi::Status stopped = is_withdrawn && !polls ? StopPolling() : abi::Status{abi::kSuccess};
  // No config withdraws a vote; only destroying it does.
  if (is_withdrawn) {
    npu_->destroy_vote(id_);
    Check(npu_->create_vote(device_, 0, &id_), "Creating a power vote");
  }
  abi::HtpPowerConfig clocks{abi::HtpPowerConfig::kClocks}, polling{abi::HtpPowerConfig::kRpcPolling},
      latency{abi::HtpPowerConfig::kRpcLatency};
  std::vector<const abi::HtpPowerConfig*> configs;
  if (row != std::end(kModes)) {
    const abi::HtpPowerConfig::Corners corners{1, row->corner, row->corner, row->corner};
    clocks.clocks = {id_, 1, row->scales, row->policy, 1, row->sleep_latency, 0, 0, corners, corners};
    polling.microseconds = row->rpc_polling;
    configs.push_back(&clocks);
    if (polls || (polls_ && polling_votes == 1)) configs.push_back(&polling);
  }
  latency.microseconds = rpc_latency;
  if (rpc_latency > 0) configs.push_back(&latency);
  configs.push_back(nullptr);
  if (configs[0]) Check(npu_->set_vote(id_, configs.data()), fmt::format("Voting for the mode {}", mode));
  polling_votes += static_cast<int>(polls) - static_cast<int>(std::exchange(polls_, polls));
  mode_ = mode;
  rpc_latency_ = rpc_latency;
  Check(stopped, "Turning RPC polling off");
}

}  // namespace hb::qnn
