// Loading a QNN backend, Qualcomm's or our own, and asking it about nodes and devices. Each library is loaded once, and
// stays as long as the process.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "ir/graph.h"
#include "options/options.h"
#include "qnn/abi/extension.h"
#include "qnn/abi/interface.h"
#include "qnn/codec/blocks.h"

namespace hb::qnn {

// The library to load, and the settings that its backend handle is created with. Equal specs share one Backend.
struct BackendSpec {
  std::string library;  // a path, or a bare name
  std::string op_packages;
  bool skip_version_check = false;
  // For our own backends.
  int device_id = -1;
  bool use_fp16 = false;
  std::string cache_folder;

  auto operator<=>(const BackendSpec&) const = default;
};

// Which device to open. On HTP, `soc_model` is the chip that graphs are compiled for.
struct DeviceSpec {
  int soc_model = 0;
  int device_id = 0;

  auto operator<=>(const DeviceSpec&) const = default;
};

// "v2.51.0.260901" gives {2, 51}; text with no such numbers gives {0, 0}.
std::pair<int, int> SdkVersion(std::string_view build_id);

inline constexpr std::string_view kForkAdvice =
    "Create sessions only after the fork, or start workers afresh, as Python's multiprocessing does with 'spawn'.";

// Qualcomm's library for Arm has loaded, and finds no chip that it knows.
struct NoSnapdragon : Error {
  using Error::Error;
};

// The chip is there, but its NPU does not open.
struct NpuUnreachable : Error {
  NpuUnreachable(const Chip& present, std::string what_failed, std::vector<std::string> found);

  Chip chip;
  std::string cause;
  std::vector<std::string> problems;  // each with its remedy; never empty
};

class Backend {
 public:
  // Returns the backend for `spec`, and loads it on first use. Throws Error with a diagnosis. Its handles are valid
  // while it has an owner. On Windows they are freed with the last one, and made again by the next call.
  static std::shared_ptr<Backend> Open(const BackendSpec& spec);
  // Another owner, for a caller who knows that there is one.
  std::shared_ptr<Backend> Share() const { return owners_.lock(); }

  // Asks the backend whether it takes the node. Returns its reason for refusing, or null if it accepts.
  std::optional<std::string> Validate(Value node, const DeviceSpec& device);
  // The handle of the device, which is created on first use. Null for a backend that has no devices.
  abi::Handle Device(const DeviceSpec& device);
  // What the user must know of how a device has opened; usually empty.
  std::string DeviceWarning() const;
  // The chip of the real NPU with that id. Null on the emulator and on other backends.
  std::optional<Chip> PresentChip(int device_id) const;

  // The form in which the backend gets the node, if that is a BlockMatMul whose weights it can keep in their blocks.
  std::optional<BlockForm> BlockFormOf(Value node) const;

  bool is_ours() const { return extension != nullptr; }
  bool is_emulator() const { return kind == kHtp && !on_device_; }
  bool is_real_npu() const { return kind == kHtp && on_device_; }

  BackendSpec spec;  // with the library's full path
  BackendKind kind;
  uint32_t id;
  std::string build_id;
  abi::Functions call{};
  const abi::Extension* extension = nullptr;
  abi::Handle handle = nullptr;

 private:
  explicit Backend(BackendSpec wanted);
  void Start();
  void Stop();
  void SetLogLevel(abi::LogLevel level) const;
  abi::Handle CreateDevice(const DeviceSpec& device);

  std::weak_ptr<Backend> owners_;
  abi::Handle log_ = nullptr;
  bool on_device_ = false;
  std::string device_warning_;
  std::map<DeviceSpec, abi::Handle> devices_;
};

// The type that a tensor is declared with: QNN has no rank 0.
TensorType DeclaredType(TensorType type);

}  // namespace hb::qnn
