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

}  // namespace

PowerVote::PowerVote(const Backend& backend, int device_id) : device_(device_id) {
  const void* infrastructure = nullptr;
  const auto get = backend.call.device_infrastructure;
  Check(get ? get(&infrastructure) : abi::Status{abi::kNotSupported}, "Reaching the NPU's power control");
  npu_ = static_cast<const abi::HtpInfrastructure*>(infrastructure);
  Check(npu_ && npu_->create_vote ? npu_->create_vote(device_, 0, &id_) : abi::Status{abi::kNotSupported},
        "Creating a power vote");
}

PowerVote::~PowerVote() { npu_->destroy_vote(id_); }

void PowerVote::Set(std::string_view mode, uint32_t rpc_latency) {
  if (mode == mode_ && rpc_latency == rpc_latency_) return;
  // No config withdraws a vote; only destroying it does.
  if ((mode == "default" && mode_ != mode) || (rpc_latency == 0 && rpc_latency_ != 0)) {
    npu_->destroy_vote(id_);
    Check(npu_->create_vote(device_, 0, &id_), "Creating a power vote");
  }
  abi::HtpPowerConfig clocks{abi::HtpPowerConfig::kClocks}, polling{abi::HtpPowerConfig::kRpcPolling},
      latency{abi::HtpPowerConfig::kRpcLatency};
  std::vector<const abi::HtpPowerConfig*> configs;
  for (const PowerMode& row : kModes) {
    if (row.name != mode) continue;
    const abi::HtpPowerConfig::Corners corners{1, row.corner, row.corner, row.corner};
    clocks.clocks = {id_, 1, row.scales, row.policy, 1, row.sleep_latency, 0, 0, corners, corners};
    polling.microseconds = row.rpc_polling;
    configs.push_back(&clocks);
    // Chips before v69 refuse polling, so it is sent only to turn it on or off.
    if (row.rpc_polling > 0 || mode_ == "burst") configs.push_back(&polling);
  }
  latency.microseconds = rpc_latency;
  if (rpc_latency > 0) configs.push_back(&latency);
  configs.push_back(nullptr);
  if (configs[0]) Check(npu_->set_vote(id_, configs.data()), fmt::format("Voting for the mode {}", mode));
  mode_ = mode;
  rpc_latency_ = rpc_latency;
}

}  // namespace hb::qnn
