#include "qnn/client/backend.h"

#include <fmt/ranges.h>

#include <cstdio>
#include <cstring>
#include <list>
#include <utility>

#include "base/fork.h"
#include "base/library.h"
#include "base/npu_driver.h"
#include "base/paths.h"
#include "base/system.h"
#include "qnn/abi/htp.h"
#include "qnn/client/locate.h"
#include "qnn/client/status.h"
#include "qnn/codec/encode.h"

namespace hb::qnn {
namespace {

// The core API of QAIRT 2.47, which wheel 2.3.0 carries.
constexpr uint32_t kOldestMinorVersion = 36;

// Qualcomm's HTP library for Windows aborts the process as it unloads, unless its backend has been freed.
#ifdef _WIN32
constexpr bool kFreeBeforeExit = true;
#else
constexpr bool kFreeBeforeExit = false;
#endif

// HTP validates for the device that was created last in the process, whichever handle it is asked through. So we track
// that device, and Validate creates its own again if another came since.
std::mutex device_mutex;
std::optional<std::pair<const Backend*, DeviceSpec>> latest_device;

Library Load(const Path& path) {
  std::optional<Library> library;
  try {
    // Qualcomm's libraries print a line as they load.
    const auto load = [&] { library.emplace(path); };
    LibraryStem(TextOf(path)).starts_with("Hexbridge") ? load() : WithoutStandardOutput(load);
  } catch (const Error& error) {
    throw Error(ExplainLoadFailure(path, error.what()));
  }
  return *library;
}

// Qualcomm's libraries and OpenCL's start threads and open devices once in a process, and a fork inherits neither. This
// throws in a fork of a process that has used such a library.
void ExpectNoFork(const std::string& library) {
  const auto expect = [&](const ProcessStamp& first_use) {
    if (!first_use.IsInherited()) return;
    Fail("{} cannot be used in a fork of a process that has used it. {}", library, kForkAdvice);
  };
  if (const std::string stem = LibraryStem(library); stem == "HexbridgeGpu") {
    static const ProcessStamp opencl;
    expect(opencl);
  } else if (stem != "HexbridgeCpu") {
    // The exit handlers of Qualcomm's libraries join those threads, and so would crash a fork as it exits.
    static const ProcessStamp qualcomm = (SkipInheritedExitHandlers(), ProcessStamp());
    expect(qualcomm);
  }
}

// Splits an entry of op_packages, "Type:path:symbol[:target]". A Windows path has a colon of its own.
std::vector<std::string> PackageFields(const std::string& entry) {
  std::vector<std::string> fields = Split(entry, ':');
  if (fields.size() > 3 && fields[1].size() == 1) {
    fields[1] += ":" + fields[2];
    fields.erase(fields.begin() + 2);
  }
  if (fields.size() < 3 || fields.size() > 4) {
    Fail<InvalidArgument>("The option op_packages cannot hold '{}': it must be OpType:path:symbol[:target].", entry);
  }
  fields[1] = TextOf(ExpandHome(fields[1]));
  return fields;
}

// The driver does not look for the Skel library beside the backend. The folders that the user has listed come first.
void OfferSkelFolder(const Path& folder) {
  const char* name = SkelPathVariable();
  const std::optional<std::string> listed = GetVariable(name);
  if (std::ranges::count(Split(listed.value_or(""), ';'), TextOf(folder)) > 0) return;
  SetVariable(name, listed ? *listed + ";" + TextOf(folder) : TextOf(folder));
}

[[noreturn]] void FailForLackOfSnapdragon(const BackendError& error) {
  Fail<NoSnapdragon>(
      "Qualcomm's NPU library finds no Snapdragon that it knows here, and only its x86-64 build works without one. Use "
      "backend_type=cpu on this machine, and check or compile for the NPU on an x86-64 PC. If this is a Snapdragon, "
      "install a release of onnxruntime-qnn or of the QAIRT SDK that supports it. {}",
      error.cause);
}

// The library's own lines blame the Skel whatever is missing, so the driver and the files are examined.
[[noreturn]] void ExplainDeviceFailure(const BackendError& error, const Path& library,
                                       const std::optional<Chip>& present) {
  if (!present && !IsEmulatorLibrary(library)) FailForLackOfSnapdragon(error);
  if (!present) {
    throw BackendError(error.cause,
                       "This release of Qualcomm's library may not know that chip. Mend soc_model, or install a newer "
                       "onnxruntime-qnn.",
                       error.code);
  }
  std::vector<std::string> problems = NpuDriverProblems();
  for (std::string& problem : CompanionProblems(library, present->arch)) problems.push_back(std::move(problem));
  if (problems.empty()) {
    problems.emplace_back(
        "The driver and the library's files are in place, so the driver or its firmware is probably too old for this "
        "release of Qualcomm's libraries. Update the system, or install an older onnxruntime-qnn.");
  }
  throw NpuUnreachable(*present, error.cause, std::move(problems));
}

// On Windows, when its Stub or Skel does not load, the library goes on with a runtime that the driver brings. No call
// or code tells of that, only a line of its log.
std::string DriverRuntimeWarning(const Path& library, const Chip& present) {
  const auto tells = [](const std::string& line) { return line.find("user driver") != std::string::npos; };
  const auto line = std::ranges::find_if(LogLines(), tells);
  if (line == LogLines().end()) return "";
  const std::vector<std::string> problems = CompanionProblems(library, present.arch);
  return fmt::format(
      "The NPU runs on the driver's own runtime, which may refuse newer operators, because Qualcomm's Stub or Skel "
      "library did not load. The backend said: {}. {}",
      *line, problems.empty() ? "Update the NPU's driver." : fmt::to_string(fmt::join(problems, " ")));
}

}  // namespace

NpuUnreachable::NpuUnreachable(const Chip& present, std::string what_failed, std::vector<std::string> found)
    : Error(fmt::format("{} {}", what_failed, fmt::join(found, " "))),
      chip(present),
      cause(std::move(what_failed)),
      problems(std::move(found)) {}

std::pair<int, int> SdkVersion(std::string_view build_id) {
  const std::vector<std::string> parts = Split(build_id.substr(build_id.starts_with('v') ? 1 : 0), '.');
  if (parts.size() < 2 || !ParseInteger(parts[0])) return {0, 0};
  return {ParseInteger(parts[0]).value_or(0), ParseInteger(parts[1]).value_or(0)};
}

TensorType DeclaredType(TensorType type) {
  if (type.shape.empty()) type.shape = {1};
  return type;
}

std::shared_ptr<Backend> Backend::Open(const BackendSpec& spec) {
  struct Opened {
    std::mutex mutex;
    std::map<BackendSpec, Backend*> backends;
  };
  static auto& local = *new ProcessLocal<Opened>;
  BackendSpec found = spec;
  found.library = TextOf(FindLibrary(spec.library));
  ExpectNoFork(found.library);
  Opened& opened = local.get();
  const std::lock_guard lock(opened.mutex);
  Backend*& backend = opened.backends[found];
  if (!backend) {
    backend = new Backend(std::move(found));
  } else if (std::shared_ptr<Backend> owned = backend->Share()) {
    return owned;
  } else if (!backend->handle) {
    backend->Start();
  }
  std::shared_ptr<Backend> first(backend, [&opened](Backend* released) {
    if (!kFreeBeforeExit || released->is_ours()) return;
    const std::lock_guard relock(opened.mutex);
    if (released->owners_.expired()) released->Stop();
  });
  backend->owners_ = first;
  return first;
}

Backend::Backend(BackendSpec wanted) : spec(std::move(wanted)) {
  const Path path = PathOf(spec.library);
  if (HasNpu() && LibraryStem(spec.library) == "QnnHtp" && path.has_parent_path()) OfferSkelFolder(path.parent_path());
  const Library library = Load(path);
  const auto get_providers = library.Find<abi::GetProviders>(abi::kGetProviders);
  const abi::Provider** providers = nullptr;
  uint32_t count = 0;
  if (!get_providers || get_providers(&providers, &count) != abi::kSuccess || count == 0) {
    Fail("{} is not a QNN backend: it has no working {}. Name a library such as {}.", spec.library, abi::kGetProviders,
         LibraryFileName("QnnHtp"));
  }
  if (!path.has_parent_path()) spec.library = TextOf(FileHolding(reinterpret_cast<const void*>(get_providers)));
  const abi::Provider& provider = *providers[0];
  const abi::Version version = provider.core_version;
  if (version.major != 2 || (version.minor < kOldestMinorVersion && !spec.skip_version_check)) {
    Fail(
        "{} has QNN API {}.{}, and the oldest that Hexbridge is tested with is 2.{} (QAIRT 2.47). Install a newer "
        "onnxruntime-qnn, or set skip_qnn_version_check=1 to try an older 2.x.",
        spec.library, version.major, version.minor, kOldestMinorVersion);
  }
  std::memcpy(&call, &provider.functions, offsetof(abi::Functions, later));
  if (const auto get_extension = library.Find<abi::GetExtension>(abi::kGetExtension)) extension = get_extension();
  if (extension && std::string_view(extension->release) != HEXBRIDGE_VERSION) {
    Fail("{} is from Hexbridge {}, but the provider is {}. Install the package again.", spec.library,
         extension->release, HEXBRIDGE_VERSION);
  }
  id = provider.backend_id;
  kind = id == abi::kHtpBackend   ? kHtp
         : id == abi::kGpuBackend ? (extension ? kOwnGpu : kAdreno)
                                  : (extension ? kOwnCpu : kOtherBackend);
  Start();
  // A session may still be alive at the exit. Only the emulator is known to need this, and to bear it.
  if (kFreeBeforeExit && is_emulator()) {
    static auto& emulators = *new std::vector<Backend*>;
    emulators.push_back(this);
    CallBeforeLibrariesUnload([] {
      for (Backend* left : emulators) {
        if (left->handle) left->call.backend_free(std::exchange(left->handle, nullptr));
      }
    });
  }
}

void Backend::Stop() {
  if (!handle) return;
  const std::lock_guard lock(device_mutex);
  for (const auto& [wanted, device] : std::exchange(devices_, {})) {
    if (device) call.device_free(device);
  }
  latest_device.reset();
  call.backend_free(std::exchange(handle, nullptr));
  if (log_ && call.log_free) call.log_free(std::exchange(log_, nullptr));
}

void Backend::Start() {
  const char* build = "";
  if (call.backend_build_id) call.backend_build_id(&build);
  build_id = build ? build : "";
  try {
    if (call.log_create)
      Check(call.log_create(KeepLogLine, abi::LogLevel::kError, &log_), "Creating the backend's log");
  } catch (const BackendError& error) {
    // This is the first call in which HTP's library looks for the chip.
    if (kind == kHtp && error.code == abi::kCannotStart) FailForLackOfSnapdragon(error);
    throw;
  }

  const abi::BackendSettings settings{spec.device_id, spec.use_fp16,
                                      spec.cache_folder.empty() ? nullptr : spec.cache_folder.c_str()};
  const abi::Config own{abi::kOwnSettings, {&settings}};
  const abi::Config* configs[] = {&own, nullptr};
  try {
    Check(call.backend_create(log_, extension ? configs : nullptr, &handle), "Starting " + spec.library);
  } catch (const BackendError& error) {
    if (call.log_free) call.log_free(log_);
    if (kind != kAdreno) throw;
    Fail(
        "Qualcomm's GPU backend needs an Adreno GPU, and does not start on x86. backend_type=gpu picks our OpenCL "
        "backend where it cannot. {}",
        error.what());
  }
  for (const std::string& entry : Split(extension ? "" : spec.op_packages, ',')) {
    try {
      const std::vector<std::string> fields = PackageFields(entry);
      const char* target = fields.size() > 3 ? fields[3].c_str() : nullptr;
      Check(call.register_op_package(handle, fields[1].c_str(), fields[2].c_str(), target),
            fmt::format("Registering {} of op_packages", entry));
    } catch (const Error&) {
      Stop();
      throw;
    }
  }
  // The x86 emulator describes itself as SoC 30, which is the SM8350. So that number means a real chip only if the
  // machine has an NPU. PresentChip answers only while on_device_ is set.
  on_device_ = true;
  const std::optional<Chip> chip = PresentChip(0);
  on_device_ = chip && (HasNpu() || chip->soc_model != 30);
}

std::optional<Chip> Backend::PresentChip(int device_id) const {
  const abi::Platform* platform = nullptr;
  if (kind != kHtp || !on_device_ || !call.platform_info || call.platform_info(log_, &platform) != abi::kSuccess) {
    return std::nullopt;
  }
  std::optional<Chip> chip;
  for (const abi::Hardware& device : std::span(platform->devices, platform->device_count)) {
    const auto* details = static_cast<const abi::HtpHardware*>(device.details);
    if (device.id != device_id || !details) continue;
    chip = ChipNumbered(static_cast<int>(details->soc_model));
    chip->arch = static_cast<int>(details->arch);
    chip->vtcm_mb = static_cast<int>(details->vtcm_mb);
  }
  call.platform_info_free(log_, platform);
  return chip;
}

void Backend::SetLogLevel(abi::LogLevel level) const {
  if (log_ && call.log_set_level) call.log_set_level(log_, level);
}

std::string Backend::DeviceWarning() const {
  const std::lock_guard lock(device_mutex);
  return device_warning_;
}

abi::Handle Backend::CreateDevice(const DeviceSpec& device) {
  const auto soc_model = static_cast<uint32_t>(device.soc_model);
  const abi::HtpDeviceConfig chip{0, soc_model, soc_model};
  const abi::Core core;
  const abi::Hardware hardware{.id = static_cast<uint32_t>(device.device_id), .core_count = 1, .cores = &core};
  const abi::Platform platform{.device_count = 1, .devices = &hardware};
  const abi::Config custom{abi::Config::kCustom, {&chip}}, choice{abi::Config::kDevicePlatform, {&platform}};
  const abi::Config* configs[] = {&custom, device.device_id > 0 ? &choice : nullptr, nullptr};
  abi::Handle made = nullptr;
  // What goes wrong on the way to a real NPU is logged only as warnings.
  TakeLogLines();
  if (on_device_) SetLogLevel(abi::LogLevel::kWarning);
  const abi::Status status = call.device_create(log_, kind == kHtp ? configs : nullptr, &made);
  if (on_device_) SetLogLevel(abi::LogLevel::kError);
  const std::optional<Chip> present = PresentChip(device.device_id);
  if (status == abi::kSuccess && present && device_warning_.empty()) {
    device_warning_ = DriverRuntimeWarning(PathOf(spec.library), *present);
  }
  try {
    Check(status, fmt::format("Opening device {} as {}", device.device_id,
                              present.value_or(ChipNumbered(device.soc_model)).Describe()));
  } catch (const BackendError& error) {
    if (kind != kHtp) throw;
    ExplainDeviceFailure(error, PathOf(spec.library), present);
  }
  latest_device = {this, device};
  return made;
}

abi::Handle Backend::Device(const DeviceSpec& device) {
  if (!call.device_create || call.has_capability(abi::kHasDevices) != abi::kSuccess) return nullptr;
  const std::lock_guard lock(device_mutex);
  abi::Handle& kept = devices_[device];
  if (!kept) kept = CreateDevice(device);
  return kept;
}

std::optional<BlockForm> Backend::BlockFormOf(Value node) const {
  if (kind != kAdreno && kind != kHtp) return std::nullopt;
  const BlockForm form = kind == kHtp ? BlockForm::kHtp : BlockForm::kAdreno;
  return FitsBlockForm(node, form) ? std::optional(form) : std::nullopt;
}

std::optional<std::string> Backend::Validate(Value node, const DeviceSpec& device) {
  // Validation reads no weights, but some operators look at a small constant's values.
  constexpr size_t kSmallBytes = 4096;
  std::list<OwnedTensor> owned;
  std::vector<Blob> data;
  const auto describe = [&](Value value) {
    const abi::Role role = value.is_constant() ? abi::Role::kStatic : abi::Role::kInternal;
    const TensorType type = is_ours() ? value.type() : DeclaredType(value.type());
    abi::Tensor tensor = owned.emplace_back(fmt::format("t{}", owned.size()), role, type).tensor;
    const bool is_weight = type.bytes() > kSmallBytes && (IsFloat(type.dtype) || type.quant);
    if (value.is_constant() && !is_ours() && !is_weight) {
      tensor.data = const_cast<std::byte*>(data.emplace_back(value->constant->Read()).data());
      tensor.size = type.bytes();
    }
    return tensor;
  };
  const auto ask = [&](const abi::OpConfig& config) {
    std::unique_lock lock(device_mutex, std::defer_lock);
    if (kind == kHtp) lock.lock();
    if (kind == kHtp && latest_device != std::pair<const Backend*, DeviceSpec>(this, device)) {
      call.device_free(CreateDevice(device));
    }
    TakeLogLines();
    const abi::Status status = call.validate_op(handle, config);
    return status == abi::kSuccess ? std::nullopt : std::optional(RefusalReason(status));
  };
  if (const auto form = BlockFormOf(node)) return ask(EncodedBlockMatMul(node, *form, "node", describe).config);
  std::vector<abi::Tensor> inputs;
  for (Value input : node->inputs) inputs.push_back(describe(input));
  return ask(EncodedOp(node, "node", inputs, describe(node), [](abi::Tensor&) {}).config);
}

}  // namespace hb::qnn
