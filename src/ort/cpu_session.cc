#include "ort/cpu_session.h"

#include <cstring>

#include "onnx/write.h"
#include "ort/kernel.h"

namespace hb::ort {
namespace {

class CpuSession {
 public:
  explicit CpuSession(const onnx::Model& model) {
    for (const int id : model.main.inputs)
      input_names_.push_back(model.values[id].constant ? "" : onnx::WrittenName(id));
    for (const int id : model.main.outputs) output_names_.push_back(onnx::WrittenName(id));
    const Owned<OrtSessionOptions> options(Get<OrtSessionOptions*>(api->CreateSessionOptions),
                                           api->ReleaseSessionOptions);
    // The application's session has threads already, and a second pool would fight them.
    Check(api->SetIntraOpNumThreads(options.get(), 1));
    Check(api->SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
    Check(api->SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
    const std::string bytes = onnx::WriteModel(model);
    session_.reset(
        Get<OrtSession*>(api->CreateSessionFromArray, env_.get(), bytes.data(), bytes.size(), options.get()));
  }

  void Run(const RunArgs& args) const {
    std::vector<Owned<OrtValue>> owned;
    std::vector<const OrtValue*> inputs;
    std::vector<const char*> input_names, output_names;
    for (size_t i = 0; i < args.inputs.size(); ++i) {
      if (input_names_[i].empty()) continue;
      const auto& [dtype, shape, data] = args.inputs[i];
      const size_t size = TensorType(dtype, {shape.begin(), shape.end()}).bytes();
      auto* value = Get<OrtValue*>(api->CreateTensorWithDataAsOrtValue, memory_.get(), const_cast<void*>(data), size,
                                   shape.data(), shape.size(), ONNXTensorElementDataType(onnx::OnnxTypeOf(dtype)));
      inputs.push_back(owned.emplace_back(value, api->ReleaseValue).get());
      input_names.push_back(input_names_[i].c_str());
    }
    output_names.reserve(output_names_.size());
    for (const std::string& name : output_names_) output_names.push_back(name.c_str());
    std::vector<OrtValue*> outputs(output_names.size());
    Check(api->Run(session_.get(), nullptr, input_names.data(), inputs.data(), inputs.size(), output_names.data(),
                   outputs.size(), outputs.data()));
    for (OrtValue* value : outputs) owned.emplace_back(value, api->ReleaseValue);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto [dtype, shape, data] = ViewOf(outputs[i]);
      const TensorType type(dtype, {shape.begin(), shape.end()});
      void* target = args.output(i, type);
      if (type.count() > 0) std::memmove(target, data, type.bytes());
    }
  }

 private:
  // A process has one environment, so this is another reference to the application's.
  Owned<OrtEnv> env_{Get<OrtEnv*>(api->CreateEnv, ORT_LOGGING_LEVEL_WARNING, "hexbridge"), api->ReleaseEnv};
  Owned<OrtMemoryInfo> memory_{Get<OrtMemoryInfo*>(api->CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault),
                               api->ReleaseMemoryInfo};
  Owned<OrtSession> session_{nullptr, api->ReleaseSession};
  std::vector<std::string> input_names_, output_names_;  // an input that is a constant has no name
};

}  // namespace

RunFunction OpenOnCpuProvider(const onnx::Model& model) {
  return [session = std::make_shared<CpuSession>(model)](const RunArgs& args) { session->Run(args); };
}

}  // namespace hb::ort
