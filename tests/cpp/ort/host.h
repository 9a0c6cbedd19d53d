// Helpers that do what a C++ application does: load ONNX Runtime, append the plugin, and run a model.
#pragma once

#include <gtest/gtest.h>
#include <hexbridge/hexbridge.h>

#include "base/text.h"

namespace hb {

using Settings = std::unordered_map<std::string, std::string>;

// The first call loads ONNX Runtime from its wheel.
Ort::Env& Environment();
// Whether Qualcomm's wheel, onnxruntime-qnn, is installed beside ONNX Runtime's.
bool HasHtp();

// Session options that use the plugin with `options`, and disable CPU fallback.
Ort::SessionOptions OnPlugin(const Settings& options);

// A small image classifier. With a batch of -1 that dimension is left open.
Ort::Session OpenNetwork(const Ort::SessionOptions& options, int64_t batch = 1);
// Runs the classifier on fixed pseudo-random images, and returns the scores.
std::vector<float> Classify(Ort::Session& session, int64_t batch = 1);
// Whether `scores` match those of ONNX Runtime's CPU provider. The tolerance is wider on the NPU, which computes in
// fp16.
testing::AssertionResult IsRight(const std::vector<float>& scores, const Settings& options);

}  // namespace hb
