// Records the calls that the x86 library does not act on, and answers them as a device would.
#include <sys/mman.h>

#include <atomic>

#include "cues.h"

namespace hb::shim {
namespace {

using abi::Handle;
using abi::Status;

struct Mapping {
  std::byte* start;
  abi::HtpSharedBuffer buffer;
};

Status PlatformInfo(Handle log, const abi::Platform** platform) {
  const Json chip = Cues().value("chip", Json());
  if (chip.is_null()) return real.platform_info(log, platform);
  thread_local abi::HtpHardware details;
  thread_local std::array<abi::Hardware, 2> devices;
  thread_local abi::Platform described;
  details = {0, chip.value("vtcm_mb", 8U), chip["soc_model"], {}, chip["arch"]};
  devices = {{{.id = 0, .details = &details}, {.id = 1, .details = &details}}};
  *platform = &(described = {.device_count = 2, .devices = devices.data()});
  return abi::kSuccess;
}

// The emulator has one device, so the choice among several is recorded and dropped.
Status CreateDevice(Handle log, abi::Configs configs, Handle* device) {
  Json details = {{"device_id", 0}};
  std::vector<const abi::Config*> kept;
  for (; configs && *configs; ++configs) {
    if ((*configs)->option == abi::Config::kCustom) {
      details["soc_model"] = static_cast<const abi::HtpDeviceConfig*>(kept.emplace_back(*configs)->pointer)->soc_model;
    } else {
      details["device_id"] = static_cast<const abi::Platform*>((*configs)->pointer)->devices[0].id;
    }
  }
  Record("device_create", details);
  // A device compiles for its own chip, whichever it is asked for.
  const Json cues = Cues();
  const uint32_t own = cues.value("compiles_for", cues.value("chip", Json::object()).value("soc_model", 0U));
  const abi::HtpDeviceConfig chip{0, own, own};
  const abi::Config instead{abi::Config::kCustom, {&chip}};
  if (own != 0) kept = {&instead};
  kept.push_back(nullptr);
  SayWarnings(cues.value("device_warnings", Json::array()));
  const Status fault = InjectFault("device_create");
  return fault ? fault : real.device_create(log, kept.data(), device);
}

Status SetVote(uint32_t id, const abi::HtpPowerConfig** configs) {
  Json details = {{"id", id}};
  for (; *configs; ++configs) {
    const abi::HtpPowerConfig& config = **configs;
    if (config.option != abi::HtpPowerConfig::kClocks) {
      details[config.option == abi::HtpPowerConfig::kRpcLatency ? "rpc_latency" : "rpc_polling"] = config.microseconds;
      continue;
    }
    const abi::HtpPowerConfig::Clocks& clocks = config.clocks;
    details.update({{"core", clocks.core.target},
                    {"bus", clocks.bus.target},
                    {"scaling", clocks.scaling},
                    {"sleep_latency", clocks.sleep_latency},
                    {"policy", clocks.mode}});
  }
  Record("set_vote", details);
  return InjectFault("set_vote");
}

Status Infrastructure(const void** infrastructure) {
  static std::atomic<uint32_t> next_id;
  static const abi::HtpInfrastructure functions{
      0,
      [](uint32_t device, uint32_t, uint32_t* id) -> Status {
        Record("create_vote", {{"device_id", device}, {"id", *id = ++next_id}});
        return abi::kSuccess;
      },
      [](uint32_t id) -> Status {
        Record("destroy_vote", {{"id", id}});
        return abi::kSuccess;
      },
      SetVote};
  *infrastructure = &functions;
  return abi::kSuccess;
}

Status RegisterMemory(Handle, const abi::MemoryDescriptor* descriptor, uint32_t, Handle* memory) {
  const auto& buffer = *static_cast<const abi::HtpSharedBuffer*>(descriptor->custom);
  void* start = mmap(nullptr, buffer.size, PROT_READ | PROT_WRITE, MAP_SHARED, buffer.descriptor, 0);
  if (start == MAP_FAILED) return abi::kBadArgument;
  *memory = new Mapping{static_cast<std::byte*>(start), buffer};
  Record("memory_register", {{"size", buffer.size}, {"offset", buffer.offset}});
  return abi::kSuccess;
}

Status DeregisterMemory(const Handle* memory, uint32_t) {
  const std::unique_ptr<Mapping> mapping(static_cast<Mapping*>(*memory));
  munmap(mapping->start, mapping->buffer.size);
  Record("memory_deregister");
  return abi::kSuccess;
}

}  // namespace

void FillDeviceSlots(abi::Functions& slots) {
  if (!real.device_create) return;
  slots.platform_info = PlatformInfo;
  slots.platform_info_free = [](Handle log, const abi::Platform* platform) -> Status {
    return Cues().contains("chip") ? Status{abi::kSuccess} : real.platform_info_free(log, platform);
  };
  slots.device_create = CreateDevice;
  slots.device_infrastructure = Infrastructure;
  slots.memory_register = RegisterMemory;
  slots.memory_deregister = DeregisterMemory;
  slots.context_set_config = [](Handle, abi::Configs configs) -> Status {
    Record("context_set_config", {{"configs", JsonOf(configs)}});
    return abi::kSuccess;
  };
  slots.register_op_package = [](Handle, const char* path, const char* symbol, const char* target) -> Status {
    Record("register_op_package", {{"path", path}, {"symbol", symbol}, {"target", target ? target : ""}});
    return abi::kSuccess;
  };
  // With the cue "signals", a signal's handle is simply its timeout in microseconds.
  slots.signal_create = [](Handle backend, abi::Configs configs, Handle* signal) -> Status {
    if (!Cues().value("signals", false)) return real.signal_create(backend, configs, signal);
    *signal = reinterpret_cast<Handle>(configs[0]->number);
    return abi::kSuccess;
  };
  slots.signal_free = [](Handle) -> Status { return abi::kSuccess; };
}

int ResolveMemory(std::vector<abi::Tensor>& tensors) {
  int count = 0;
  for (abi::Tensor& tensor : tensors) {
    if (tensor.memory != abi::Memory::kRegistered) continue;
    const auto& mapping = *static_cast<Mapping*>(tensor.data);
    tensor.memory = abi::Memory::kPointer;
    tensor.data = mapping.start + mapping.buffer.offset;
    ++count;
  }
  return count;
}

Json JsonOf(abi::Configs configs) {
  Json list = Json::array();
  for (; configs && *configs; ++configs) {
    const abi::Config& config = **configs;
    const auto* custom = static_cast<const abi::HtpContextConfig*>(config.pointer);
    list.push_back(config.option == abi::Config::kCustom
                       ? Json{"custom", custom->option, custom->words[0], custom->words[1]}
                       : Json{config.option, config.number});
  }
  return list;
}

}  // namespace hb::shim
