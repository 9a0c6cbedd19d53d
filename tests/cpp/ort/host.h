// What a C++ application does: load ONNX Runtime, append the plugin, and run a model.
#pragma once

#include <gtest/gtest.h>
#include <hexbridge/hexbridge.h>

#include "base/text.h"

namespace hb {

using Settings = std::unordered_map<std::string, std::string>;

// The first call loads ONNX Runtime from its wheel.
Ort::Env& Environment();
// Whether Qualcomm's wheel is beside it.
bool HasHtp();

// For the plugin, with `options`, and with CPU fallback disabled.
Ort::SessionOptions OnPlugin(const Settings& options);

// A small image classifier. With a batch of -1 that dimension is left open.
Ort::Session OpenNetwork(const Ort::SessionOptions& options, int64_t batch = 1);
std::vector<float> Classify(Ort::Session& session, int64_t batch = 1);
// Whether it gives what ONNX Runtime's CPU provider does. The NPU computes floats as fp16.
testing::AssertionResult IsRight(const std::vector<float>& scores, const Settings& options);

}  // namespace hb
