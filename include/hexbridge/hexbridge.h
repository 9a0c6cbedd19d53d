// Hexbridge for C++17 programs. ONNX Runtime's AppendExecutionProvider("QNN") cannot reach a plugin, so write:
//
//   hexbridge::AppendProvider(env, session_options, {{"backend_type", "htp"}});
#pragma once

#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <mutex>
#include <string>
#include <unordered_map>

namespace hexbridge {

inline constexpr char kProviderName[] = "QNNExecutionProvider";

// The plugin that find_package(Hexbridge) found, if this machine has it. Otherwise its bare name, which ONNX Runtime
// looks for beside its own library: that is where a shipped application keeps it.
inline std::filesystem::path DefaultLibrary() {
#ifdef HEXBRIDGE_INSTALLED_LIBRARY
  const std::filesystem::path installed(u"" HEXBRIDGE_INSTALLED_LIBRARY);
  if (std::error_code unreadable; std::filesystem::exists(installed, unreadable)) return installed;
#endif
#ifdef _WIN32
  return "onnxruntime_ep_hexbridge.dll";
#else
  return "libonnxruntime_ep_hexbridge.so";
#endif
}

// Registers the plugin unless `env` already has it, and returns Hexbridge's first device, which is the NPU if there is
// one. Any thread may call it. Throws Ort::Exception.
inline Ort::ConstEpDevice Register(Ort::Env& env, const std::filesystem::path& library = DefaultLibrary()) {
  static std::mutex mutex;
  const std::lock_guard<std::mutex> lock(mutex);
  for (const bool is_registered : {false, true}) {
    for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
      if (std::string(device.EpName()) == kProviderName && std::string(device.EpVendor()) == "Hexbridge") return device;
    }
    // The library is not registered under the provider's name, because Qualcomm's plugin may hold that.
    if (!is_registered) env.RegisterExecutionProviderLibrary("Hexbridge", library.native());
  }
  throw Ort::Exception("The library that was registered as Hexbridge's plugin is some other plugin.", ORT_FAIL);
}

// Registers the plugin if needed, and adds the provider to `session_options`. `options` are those of
// QNNExecutionProvider. A bad one throws when the session is created.
inline void AppendProvider(Ort::Env& env, Ort::SessionOptions& session_options,
                           const std::unordered_map<std::string, std::string>& options = {},
                           const std::filesystem::path& library = DefaultLibrary()) {
  session_options.AppendExecutionProvider_V2(env, {Register(env, library)}, options);
}

}  // namespace hexbridge
