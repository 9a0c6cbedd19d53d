// A QNN backend that forwards to a real one. It follows cues.json beside itself, which tests/python/shim.py describes.
#pragma once

#include <nlohmann/json.hpp>

#include "qnn/abi/htp.h"

namespace hb::shim {

using Json = nlohmann::json;

// The real backend's functions.
inline abi::Functions real;

// Read afresh for each call.
Json Cues();
// Appends a line to calls.jsonl.
void Record(const std::string& call, Json details = Json::object());

// Hangs or crashes if a fault says so for this call on a graph of these nodes, each {"op", "name"}. Else returns the
// code to fail with, or 0.
abi::Status Strike(const std::string& call, const Json& nodes = Json::array(), uint64_t timeout_us = 0);
void SetLog(abi::LogCallback callback);

// The slots for what only a device does. device.cc
void FillDeviceSlots(abi::Functions& slots);
// Replaces the handles of registered memory with pointers, and returns how many there were.
int ResolveMemory(std::vector<abi::Tensor>& tensors);
// Those of a context or a graph, as [option, value] or ["custom", option, first word, second word].
Json JsonOf(abi::Configs configs);

}  // namespace hb::shim
