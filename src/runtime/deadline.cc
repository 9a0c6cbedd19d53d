#include "runtime/deadline.h"

#include <future>
#include <thread>

#include "base/process.h"
#include "base/system.h"
#include "qnn/client/status.h"

namespace hb {
namespace {

qnn::Events Execute(LoadedStage& stage, std::span<abi::Tensor> tensors, const abi::ThreadPool* pool,
                    qnn::Profiling profiling, abi::Handle signal) {
  const size_t inputs =
      std::count_if(tensors.begin(), tensors.end(), [](auto& t) { return t.role == abi::Role::kInput; });
  const qnn::Profile profile(stage.context->backend, profiling);
  stage.context->Execute({stage.graph, tensors.first(inputs), tensors.subspan(inputs), pool, profile.handle, signal});
  return profile.Read();
}

// A QNN signal that ends a run after `timeout_s`; null if the backend has none. Qualcomm's x86 library advertises
// signals and then refuses to make one, so only trying tells.
abi::Handle CreateSignal(const qnn::Backend& backend, double timeout_s) {
  abi::Config config{abi::Config::kSignalTimeout};
  config.number = static_cast<uint64_t>(timeout_s * 1e6) + 1;
  const abi::Config* configs[] = {&config, nullptr};
  abi::Handle signal = nullptr;
  const bool made =
      backend.call.signal_create && backend.call.signal_create(backend.handle, configs, &signal) == abi::kSuccess;
  qnn::TakeLogLines();
  return made ? signal : nullptr;
}

// A run on a thread of its own, which can be left behind. ONNX Runtime's buffers and threads are gone once we have
// reported the timeout, so it uses neither.
struct DetachedRun {
  std::shared_ptr<LoadedStage> stage;
  std::vector<abi::Tensor> tensors;
  std::vector<std::shared_ptr<std::byte>> copies;
  std::promise<qnn::Events> result;
  std::atomic<bool> is_settled = false;  // by the run's end or by the deadline, whichever comes first
};

qnn::Events ExecuteDetached(const std::shared_ptr<LoadedStage>& stage, std::vector<abi::Tensor>& tensors,
                            qnn::Profiling profiling, double timeout_s) {
  const auto run = std::make_shared<DetachedRun>();
  run->stage = stage;
  run->tensors = tensors;
  // A tensor's own size has only 32 bits.
  const auto bytes_of = [](abi::Tensor tensor) {
    tensor.format = 0;
    return qnn::DecodeType(tensor).bytes();
  };
  for (abi::Tensor& tensor : run->tensors) {
    void* copy = run->copies.emplace_back(Allocate(bytes_of(tensor))).get();
    if (tensor.role == abi::Role::kInput) std::memcpy(copy, tensor.data, bytes_of(tensor));
    tensor.data = copy;
  }
  std::future<qnn::Events> result = run->result.get_future();
  std::thread thread([run, profiling] {
    try {
      run->result.set_value(Execute(*run->stage, run->tensors, nullptr, profiling, nullptr));
    } catch (...) {
      run->result.set_exception(std::current_exception());
    }
    if (!run->is_settled.exchange(true)) return;
    run->stage = nullptr;
    --StuckThreads();
  });
  if (result.wait_until(DeadlineAfter(timeout_s)) == std::future_status::timeout) {
    stage->is_stuck = true;
    if (!run->is_settled.exchange(true)) {
      ++StuckThreads();
      thread.detach();
      throw TimedOut("The backend cannot be interrupted, so the run was left behind and this graph cannot run again.");
    }
    stage->is_stuck = false;
  }
  thread.join();
  qnn::Events events = result.get();
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].role == abi::Role::kOutput) std::memcpy(tensors[i].data, run->copies[i].get(), bytes_of(tensors[i]));
  }
  return events;
}

}  // namespace

qnn::Events ExecuteWithin(const std::shared_ptr<LoadedStage>& stage, std::vector<abi::Tensor>& tensors,
                          const abi::ThreadPool* pool, qnn::Profiling profiling, double timeout_s) {
  if (timeout_s <= 0) return Execute(*stage, tensors, pool, profiling, nullptr);
  const qnn::Backend& backend = stage->context->backend;
  const std::unique_ptr<void, abi::Status (*)(abi::Handle)> signal(CreateSignal(backend, timeout_s),
                                                                   backend.call.signal_free);
  if (!signal) return ExecuteDetached(stage, tensors, profiling, timeout_s);
  try {
    return Execute(*stage, tensors, pool, profiling, signal.get());
  } catch (const qnn::BackendError& error) {
    if (error.code != abi::kTimedOut) throw;
    throw TimedOut("The backend ended it (QNN error 6033).");
  }
}

}  // namespace hb
