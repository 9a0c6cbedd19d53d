// Setting the NPU's clocks and voltage, for the option htp_performance_mode.
#pragma once

#include "qnn/abi/htp.h"
#include "qnn/client/backend.h"

namespace hb::qnn {

// One client's request for the NPU's clocks, which lasts as long as this object. The NPU follows the most demanding
// vote of all its clients.
class PowerVote {
 public:
  // Throws BackendError if the backend takes no votes.
  PowerVote(const Backend& backend, int device_id);
  PowerVote(const PowerVote&) = delete;
  ~PowerVote();

  // `mode` is a value of htp_performance_mode, where "default" withdraws the vote.
  void Set(std::string_view mode, uint32_t rpc_latency);

 private:
  abi::Status StopPolling();

  const abi::HtpInfrastructure* npu_ = nullptr;
  bool can_poll_, polls_ = false;
  uint32_t device_, id_ = 0;
  std::string mode_ = "default";
  uint32_t rpc_latency_ = 0;
};

}  // namespace hb::qnn
