// The library's entry points, and the devices that it offers.
#include "base/export.h"
#include "base/system.h"
#include "ep_context/compatibility.h"
#include "ort/provider.h"
#include "qnn/client/shared_memory.h"

namespace hb::ort {
namespace {

constexpr char kVendor[] = "Hexbridge";
constexpr uint32_t kQualcommVendorId = 'Q' | 'C' << 8 | 'O' << 16 | 'M' << 24;
// ONNX Runtime finds an allocator by its device, and gives the name QnnHtpShared Qualcomm's PCI number.
constexpr uint32_t kQualcommPciId = 0x5143;
constexpr int kOldestRuntime = 26;

// ONNX Runtime's Python package never passes the name QNNExecutionProvider in `providers=` on to a plugin. When the
// library is registered under this alias, it offers the same provider by a name that does get through.
constexpr char kAliasName[] = "HexbridgeExecutionProvider";
// A selection policy may pick the alias too, as a CPU device. So our Python package marks a session that has asked for
// the provider by name, and so has selected no device, with this provider option.
constexpr char kByNameKey[] = "ep.hexbridgeexecutionprovider.selected_by_name";
// Its value if the package has redirected the session to us. Its options then overrule those of the SessionOptions.
constexpr char kRedirected[] = "redirected";

struct SharedAllocator : OrtAllocator {
  explicit SharedAllocator(const OrtMemoryInfo* memory) : OrtAllocator{ORT_API_VERSION}, info(memory) {
    Reserve = Alloc = [](OrtAllocator*, size_t size) { return qnn::AllocateShared(size); };
    Free = [](OrtAllocator*, void* data) { qnn::FreeShared(data); };
    Info = [](const OrtAllocator* self) { return static_cast<const SharedAllocator*>(self)->info; };
  }
  const OrtMemoryInfo* info;
};

struct Factory : OrtEpFactory {
  explicit Factory(std::string_view registration);

  std::string name;
  std::vector<std::string> prefixes;
  Owned<OrtHardwareDevice> own_npu{nullptr, api->GetEpApi()->ReleaseHardwareDevice};
  Owned<OrtMemoryInfo> shared_memory{nullptr, api->ReleaseMemoryInfo};
};

Factory& Self(OrtEpFactory* factory) { return *static_cast<Factory*>(factory); }

// The devices to offer: Qualcomm's NPU and GPU if they are present, and always the CPU. Under the alias, only the CPU
// is offered.
std::vector<const OrtHardwareDevice*> ChooseDevices(Factory& self, std::span<const OrtHardwareDevice* const> known) {
  const auto find = [&](OrtHardwareDeviceType type) -> const OrtHardwareDevice* {
    for (const OrtHardwareDevice* device : known) {
      const bool is_qualcomm = api->HardwareDevice_VendorId(device) == kQualcommVendorId;
      if (api->HardwareDevice_Type(device) == type && (type == OrtHardwareDeviceType_CPU || is_qualcomm)) return device;
    }
    return nullptr;
  };
  const OrtHardwareDevice* npu = find(OrtHardwareDeviceType_NPU);
  // ONNX Runtime lists no NPU on Linux, on Android, or for older chips on Windows.
  if (!npu && HasNpu() && !self.own_npu) {
    self.own_npu.reset(Get<OrtHardwareDevice*>(api->GetEpApi()->CreateHardwareDevice, OrtHardwareDeviceType_NPU,
                                               kQualcommVendorId, 0U, "Qualcomm", nullptr));
  }
  std::vector<const OrtHardwareDevice*> chosen = {npu ? npu : self.own_npu.get(), find(OrtHardwareDeviceType_GPU),
                                                  find(OrtHardwareDeviceType_CPU)};
  if (self.name == kAliasName) chosen = {chosen.back()};
  std::erase(chosen, nullptr);
  return chosen;
}

void OfferDevices(Factory& self, std::span<const OrtHardwareDevice* const> known, std::span<OrtEpDevice*> offered,
                  size_t& count) {
  count = 0;
  for (const OrtHardwareDevice* device : ChooseDevices(self, known)) {
    if (count == offered.size()) break;
    offered[count++] = Get<OrtEpDevice*>(api->GetEpApi()->CreateEpDevice, &self, device, nullptr, nullptr);
  }
  if (count == 0 || self.name == kAliasName || !qnn::WhyNoSharedMemory().empty()) return;
  if (!self.shared_memory) {
    self.shared_memory.reset(Get<OrtMemoryInfo*>(api->CreateMemoryInfo_V2, "QnnHtpShared", OrtMemoryInfoDeviceType_CPU,
                                                 kQualcommPciId, 0, OrtDeviceMemoryType_HOST_ACCESSIBLE, size_t{0},
                                                 OrtDeviceAllocator));
  }
  Check(api->GetEpApi()->EpDevice_AddAllocatorInfo(offered[0], self.shared_memory.get()));
}

// The hint for OpenTargets.
std::string HintFor(std::span<const OrtHardwareDevice* const> devices) {
  const auto has = [&](OrtHardwareDeviceType type) {
    return std::ranges::any_of(devices, [&](const auto* device) { return api->HardwareDevice_Type(device) == type; });
  };
  if (has(OrtHardwareDeviceType_NPU)) return "htp";
  return has(OrtHardwareDeviceType_GPU) ? "gpu" : std::string(kCpuDevice);
}

void DropOverruled(Entries& entries) {
  const std::string ours = "ep." + Lowercase(kAliasName) + ".", theirs = "ep." + Lowercase(kProviderName) + ".";
  const auto family = [](std::string_view name) -> std::string_view {
    return name == "backend_path" ? "backend_type" : name == "htp_arch" ? "soc_model" : name;
  };
  std::set<std::string, std::less<>> chosen;
  for (const auto& [key, value] : entries) {
    if (key.starts_with(ours)) chosen.emplace(family(Lowercase(key.substr(ours.size()))));
  }
  std::erase_if(entries, [&](const auto& entry) {
    return entry.first.starts_with(theirs) && chosen.contains(family(Lowercase(entry.first.substr(theirs.size()))));
  });
}

OrtEp* MakeProvider(const Factory& self, std::span<const OrtHardwareDevice* const> devices,
                    const OrtSessionOptions* options, const OrtLogger* logger) {
  const Owned<OrtKeyValuePairs> pairs(Get<OrtKeyValuePairs*>(api->GetSessionOptionsConfigEntries, options),
                                      api->ReleaseKeyValuePairs);
  const char *const *keys = nullptr, *const *values = nullptr;
  size_t count = 0;
  api->GetKeyValuePairs(pairs.get(), &keys, &values, &count);
  Entries entries;
  for (size_t i = 0; i < count; ++i) entries[keys[i]] = values[i];
  if (const auto mark = entries.find(kByNameKey); mark != entries.end() && mark->second == kRedirected)
    DropOverruled(entries);
  const bool is_by_name = entries.erase(kByNameKey) > 0;
  auto* provider = new Provider(entries, self.prefixes, is_by_name ? "" : HintFor(devices), logger);
  // A policy may pick the alias's CPU device beside our NPU, and a session takes no two providers of one name.
  if (self.name == kAliasName && !is_by_name) {
    provider->GetName = [](const OrtEp*) noexcept { return static_cast<const char*>(kAliasName); };
  }
  return provider;
}

// Whether a compiled model can run here. Only a real NPU can rule one out at this point. Everything else is checked
// again, and explained, as the model loads.
OrtCompiledModelCompatibility Compatibility(const char* info) {
  const std::optional<CompiledFor> made = ParseCompatibilityInfo(info ? info : "");
  if (!made) return OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
  Suitability suitability = made->On({}, "");
  try {
    if (HasNpu() && made->needs_npu()) {
      const auto npu = qnn::Backend::Open({"QnnHtp"});
      suitability = made->On(npu->PresentChip(0).value_or(Chip()), npu->build_id);
    }
  } catch (const Error&) {
    return OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
  }
  if (suitability == Suitability::kUnsupported) return OrtCompiledModelCompatibility_EP_UNSUPPORTED;
  return suitability == Suitability::kOptimal ? OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL
                                              : OrtCompiledModelCompatibility_EP_SUPPORTED_PREFER_RECOMPILATION;
}

Factory::Factory(std::string_view registration)
    : OrtEpFactory{ORT_API_VERSION}, name(registration == kAliasName ? kAliasName : kProviderName) {
  prefixes = {"ep." + Lowercase(kProviderName) + ".", "ep." + Lowercase(kAliasName) + ".", "ep.qnn."};
  GetName = [](const OrtEpFactory* self) noexcept { return static_cast<const Factory*>(self)->name.c_str(); };
  GetVendor = [](const OrtEpFactory*) noexcept { return static_cast<const char*>(kVendor); };
  GetVendorId = [](const OrtEpFactory*) noexcept { return kQualcommVendorId; };
  GetVersion = [](const OrtEpFactory*) noexcept { return static_cast<const char*>(HEXBRIDGE_VERSION); };
  GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t count,
                           OrtEpDevice** offered, size_t room, size_t* offered_count) noexcept {
    return Guard([&] { OfferDevices(Self(self), {devices, count}, {offered, room}, *offered_count); });
  };
  CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, const OrtKeyValuePairs* const*,
                size_t count, const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** ep) noexcept {
    return Guard([&] { *ep = MakeProvider(Self(self), {devices, count}, options, logger); });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* ep) noexcept {
    const ActiveCall call;
    // Freeing a session that did not survive a fork would wait for locks and threads that are gone, so it is leaked.
    if (auto* provider = static_cast<Provider*>(ep); provider->session.SurvivedForks()) delete provider;
  };
  ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory*, const OrtHardwareDevice* const*, size_t, const char* info,
                                              OrtCompiledModelCompatibility* verdict) noexcept {
    return Guard([&] { *verdict = Compatibility(info); });
  };
  CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                       OrtAllocator** allocator) noexcept {
    return Guard(
        [&] { *allocator = Self(self).shared_memory ? new SharedAllocator(Self(self).shared_memory.get()) : nullptr; });
  };
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
    delete static_cast<SharedAllocator*>(allocator);
  };
  // ONNX Runtime calls this one without checking for null.
  CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
}

}  // namespace
}  // namespace hb::ort

HEXBRIDGE_EXPORT OrtStatus* CreateEpFactories(const char* registration, const OrtApiBase* base, const OrtLogger*,
                                              OrtEpFactory** factories, size_t, size_t* count) {
  using namespace hb::ort;
  const std::string version = base->GetVersionString();
  const auto [major, minor] = hb::qnn::SdkVersion(version);
  if (major == 1 && minor < kOldestRuntime) {
    const std::string text = fmt::format(
        "Hexbridge needs ONNX Runtime 1.{} or later, and this is {}. Upgrade it: pip install -U onnxruntime",
        kOldestRuntime, version);
    return base->GetApi(1)->CreateStatus(ORT_FAIL, text.c_str());
  }
  api = base->GetApi(ORT_API_VERSION);
  runtime_minor_version = major > 1 ? INT32_MAX : minor;
  return Guard([&] {
    factories[0] = new Factory(registration);
    *count = 1;
  });
}

HEXBRIDGE_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<hb::ort::Factory*>(factory);
  return nullptr;
}
