#include "device/device.h"

#include <future>

#include "base/reread.h"
#include "qnn/client/locate.h"
#include "qnn/client/shared_memory.h"

namespace hb {
namespace {

constexpr int kFirstArchWithExtendedUdma = 81, kFirstArchWithSharedWeights = 73;

}  // namespace

Device::Device(std::vector<Target> opened, const Options& options, Diagnostics& diagnostics)
    : targets(std::move(opened)),
      profile(options, target(), diagnostics.log),
      power(options, target(), diagnostics),
      diagnostics_(diagnostics),
      reused_io_limit_mb_(options.htp_reused_io_limit_mb),
      extended_udma_(options.extended_udma) {
  if (target().backend->kind != kHtp) return;
  if (extended_udma_ && target().chip.arch < kFirstArchWithExtendedUdma) {
    diagnostics.log.Warn("extended_udma=1 has no effect on {}: it needs v81.", target().chip.Describe());
  }
  if (reused_io_limit_mb_ > 0 && target().backend->is_emulator()) {
    diagnostics.log.Warn("htp_reused_io_limit_mb has no effect on the emulator: it is for a real NPU.");
  }
  shares_memory_ = options.enable_htp_shared_memory_allocator && qnn::WhyNoSharedMemory().empty();
  if (options.enable_htp_shared_memory_allocator && !shares_memory_) {
    diagnostics.log.Warn("enable_htp_shared_memory_allocator=1 has no effect here: {}.", qnn::WhyNoSharedMemory());
  }
}

qnn::ContextSettings Device::SettingsFor(const Target& target) const {
  return {.device = target.device,
          .priority = power.priority(),
          .extended_udma = extended_udma_ && target.chip.arch >= kFirstArchWithExtendedUdma,
          .reused_io_limit_mb = reused_io_limit_mb_};
}

std::shared_ptr<qnn::Context> Device::CreateContext(const Target& target) const {
  return std::make_shared<qnn::Context>(*target.backend, SettingsFor(target));
}

std::shared_ptr<qnn::Context> Device::LoadContext(const Target& target, const Blob& binary, const Path& file,
                                                  const qnn::SpillFill& spill_fill) {
  const bool is_npu = target.backend->kind == kHtp;
  qnn::ContextSettings settings = SettingsFor(target);
  settings.spill_fill = spill_fill;
  const qnn::Profile events(*target.backend, profile.level);
  // An NPU that restarts loses its contexts, and a full one makes room by unloading some, so the binary must be had
  // again. That is arranged while the backend loads.
  std::shared_future<std::function<Blob()>> rereader;
  std::function<Blob()> reload;
  if (is_npu) {
    rereader = std::async([&] { return Rereader(binary, file); });
    reload = [rereader] { return rereader.get()(); };
  }
  auto context = std::make_shared<qnn::Context>(*target.backend, settings, binary, std::move(reload), events.handle);
  if (is_npu) {
    rereader.wait();
    if (shares_memory_) context->UseSharedMemory();
    power.Track(context);
  }
  profile.Append(events.Read());
  TellOfEvictions(*context);
  return context;
}

void Device::TellOfEvictions(qnn::Context& context) const {
  if (context.TakeEvictions() == 0) return;
  diagnostics_.WarnOnce(
      "The NPU is full, so the graphs that ran longest ago are unloaded, and each is loaded again when it next runs. "
      "To "
      "spare that time, keep fewer sessions or shapes: see shape_buckets and max_cached_shapes.");
}

bool Device::CanShareWeights(const Target& target, std::string_view option) const {
  if (target.backend->kind != kHtp) return true;
  const bool is_host =
      target.backend->is_emulator() && qnn::PlatformOfFile(PathOf(target.backend->spec.library)).starts_with("Linux");
  if (is_host && (target.chip.arch == 0 || target.chip.arch >= kFirstArchWithSharedWeights)) return true;
  diagnostics_.WarnOnce(fmt::format(
      "With {}, each graph still has its own weights for {}: Qualcomm's compiler shares them only on x86-64 Linux, and "
      "only for v{} and later.",
      option, target.chip.Describe(), kFirstArchWithSharedWeights));
  return false;
}

}  // namespace hb
