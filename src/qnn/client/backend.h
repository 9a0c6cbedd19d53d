// A loaded QNN backend. Each is loaded once and lives as long as the process.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "base/text.h"
#include "ir/graph.h"
#include "options/options.h"
#include "qnn/abi/extension.h"
#include "qnn/abi/interface.h"

namespace hb::qnn {

// Which library, and what its handle is made with.
struct BackendSpec {
  std::string library;  // a path, or a bare name
  std::string op_packages;
  bool skip_version_check = false;
  // For our own backends.
  int device_id = -1;
  bool half_precision = false;
  std::string cache_folder;

  auto operator<=>(const BackendSpec&) const = default;
};

// On HTP, the chip that graphs are compiled for.
struct DeviceSpec {
  int soc_model = 0;
  int device_id = 0;

  auto operator<=>(const DeviceSpec&) const = default;
};

// "v2.51.0.260901" gives {2, 51}; text with no such numbers gives {0, 0}.
std::pair<int, int> SdkVersion(std::string_view build_id);

inline constexpr std::string_view kForkAdvice =
    "Create sessions only after the fork, or start workers afresh, as Python's multiprocessing does with 'spawn'.";

class Backend {
 public:
  // Throws Error with a diagnosis.
  static Backend& Open(const BackendSpec& spec);

  // The backend's reason for refusing the node, if it does.
  std::optional<std::string> Validate(Value node, const DeviceSpec& device);
  // Null for a backend that has no devices.
  abi::Handle Device(const DeviceSpec& device);
  // The real NPU of that number. Null on the emulator and on other backends.
  std::optional<Chip> PresentChip(int device_id) const;

  bool is_ours() const { return extension != nullptr; }
  bool is_emulator() const { return kind == kHtp && !on_device_; }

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
  abi::Handle CreateDevice(const DeviceSpec& device);

  abi::Handle log_ = nullptr;
  bool on_device_ = false;
  std::map<DeviceSpec, abi::Handle> devices_;
};

// The type that a tensor is declared with: QNN has no rank 0.
TensorType WireType(TensorType type);

}  // namespace hb::qnn
