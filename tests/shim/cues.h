// The shim: a QNN backend for tests, which forwards to a real one, records the calls and injects faults. Its orders,
// called cues, are in the file cues.json beside the library. The Python tests' shim.py describes them.
#pragma once

#include <nlohmann/json.hpp>

#include "qnn/abi/htp.h"

namespace hb::shim {

using Json = nlohmann::json;

// The real backend's functions.
inline abi::Functions real;

// The contents of cues.json, which is read again for each call.
Json Cues();
// Appends a line to calls.jsonl.
void Record(const std::string& call, Json details = Json::object());

// Injects the fault, if any, that the cues give for this call on a graph of these nodes, each {"op", "name"}. It may
// hang or crash. Otherwise it returns the code to fail with, or 0.
abi::Status InjectFault(const std::string& call, const Json& nodes = Json::array(), uint64_t timeout_us = 0);
void SetLog(abi::LogCallback callback);
void SetLogLevel(abi::LogLevel level);
// Logs each line as a warning, if the client has asked for warnings.
void SayWarnings(const Json& lines);

// Fills the slots of the calls that only a real device acts on. See device.cc.
void FillDeviceSlots(abi::Functions& slots);
// Replaces the handles of registered memory with pointers, and returns how many there were.
int ResolveMemory(std::vector<abi::Tensor>& tensors);
// The configs of a context or a graph, each as [option, value] or ["custom", option, first word, second word].
Json JsonOf(abi::Configs configs);

}  // namespace hb::shim
