#include "device/device.h"

#include <future>

#include "base/spill_file.h"
#include "qnn/client/shared_memory.h"

namespace hb {
namespace {

constexpr int kFirstArchWithExtendedUdma = 81;

}  // namespace

Device::Device(std::vector<Target> opened, const Options& options, Diagnostics& diagnostics)
    : targets(std::move(opened)),
      profile(options, target(), diagnostics.log),
      power(options, target(), diagnostics),
      extended_udma_(options.extended_udma) {
  if (target().backend->kind != kHtp) return;
  if (extended_udma_ && target().chip.arch < kFirstArchWithExtendedUdma) {
    diagnostics.log.Warn("extended_udma=1 has no effect on {}: it needs v81.", target().chip.Describe());
  }
  shares_memory_ = options.enable_htp_shared_memory_allocator && qnn::WhyNoSharedMemory().empty();
  if (options.enable_htp_shared_memory_allocator && !shares_memory_) {
    diagnostics.log.Warn("enable_htp_shared_memory_allocator=1 has no effect here: {}.", qnn::WhyNoSharedMemory());
  }
}

qnn::ContextSettings Device::SettingsFor(const Target& target) const {
  return {.device = target.device,
          .priority = power.priority(),
          .extended_udma = extended_udma_ && target.chip.arch >= kFirstArchWithExtendedUdma};
}

std::shared_ptr<qnn::Context> Device::CreateContext(const Target& target) const {
  return std::make_shared<qnn::Context>(*target.backend, SettingsFor(target));
}

std::shared_ptr<qnn::Context> Device::LoadContext(const Target& target, const Blob& binary, uint64_t spill_fill_bytes) {
  const bool is_npu = target.backend->kind == kHtp;
  qnn::ContextSettings settings = SettingsFor(target);
  settings.spill_fill_bytes = spill_fill_bytes;
  const qnn::Profile events(*target.backend, profile.level);
  // An NPU that restarts loses its contexts, so the binary is kept on disk. That copy is written while the backend
  // loads.
  std::shared_future<std::function<Blob()>> spilled;
  std::function<Blob()> reload;
  if (is_npu) {
    spilled = std::async([&] { return SpillFile().Store(binary.view()); });
    reload = [spilled] { return spilled.get()(); };
  }
  auto context = std::make_shared<qnn::Context>(*target.backend, settings, binary, std::move(reload), events.handle);
  if (is_npu) {
    spilled.wait();
    if (shares_memory_) context->UseSharedMemory();
    power.Track(context);
  }
  profile.Append(events.Read());
  return context;
}

}  // namespace hb
