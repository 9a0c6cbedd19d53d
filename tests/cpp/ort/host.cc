#include "ort/host.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "base/library.h"
#include "base/system.h"

namespace hb {
namespace {

using Shape = std::vector<int64_t>;
constexpr int64_t kSide = 24, kClasses = 10, kLargestBatch = 8;

Path RuntimeLibrary() {
  const Path folder = PathOf(HEXBRIDGE_WHEELS) / "onnxruntime" / "capi";
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (TextOf(entry.path().filename()).starts_with(LibraryFileName("onnxruntime"))) return entry.path();
  }
  Fail("{} holds no {}", TextOf(folder), LibraryFileName("onnxruntime"));
}

// A tensor of repeatable pseudo-random values. A larger batch starts with the values of a smaller one.
Ort::Value Noise(const Shape& shape, float scale) {
  Ort::Value tensor = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::minstd_rand random(shape.back());
  std::generate_n(tensor.GetTensorMutableData<float>(), tensor.GetTensorTypeAndShapeInfo().GetElementCount(),
                  [&] { return scale * (static_cast<float>(random() % 2001) / 1000 - 1); });
  return tensor;
}

std::vector<Ort::ValueInfo> Declare(const char* name, const Shape& shape) {
  std::vector<std::string> symbols(shape.size());
  if (shape[0] < 0) symbols[0] = "batch";
  const Ort::TensorTypeAndShapeInfo tensor(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, shape, &symbols);
  std::vector<Ort::ValueInfo> values;
  values.emplace_back(name, Ort::TypeInfo::CreateTensorInfo(tensor.GetConst()).GetConst());
  return values;
}

Ort::Model Network(int64_t batch) {
  Ort::Graph graph;
  auto inputs = Declare("image", {batch, 3, kSide, kSide}), outputs = Declare("scores", {batch, kClasses});
  graph.SetInputs(inputs);
  graph.SetOutputs(outputs);
  const std::pair<const char*, Shape> weights[] = {
      {"w1", {16, 3, 3, 3}}, {"b1", {16}}, {"w2", {32, 16, 3, 3}}, {"w3", {32, kClasses}}};
  for (const auto& [name, shape] : weights) {
    Ort::Value weight = Noise(shape, 0.3F);
    graph.AddInitializer(name, weight, false);
  }
  const auto add = [&](const std::string& output, const char* op, const std::vector<std::string>& operands) {
    Ort::Node node(op, "", output, operands, {output});
    graph.AddNode(node);
  };
  add("first", "Conv", {"image", "w1", "b1"});
  add("rectified", "Relu", {"first"});
  add("second", "Conv", {"rectified", "w2"});
  add("bounded", "Tanh", {"second"});
  add("pooled", "GlobalAveragePool", {"bounded"});
  add("features", "Flatten", {"pooled"});
  add("scores", "MatMul", {"features", "w3"});
  Ort::Model model(std::vector<Ort::Model::DomainOpsetPair>{{"", 21}});
  model.AddGraph(graph);
  return model;
}

}  // namespace

Ort::Env& Environment() {
  // The environment is never destroyed, since ONNX Runtime's own statics may be destroyed first.
  static Ort::Env* const env = [] {
    SetVariable("HEXBRIDGE_CACHE_DIR", "off");
    SetVariable("HEXBRIDGE_QNN_DIR", HEXBRIDGE_WHEELS "/onnxruntime_qnn");
    const auto get_base = Library(RuntimeLibrary()).Find<decltype(&OrtGetApiBase)>("OrtGetApiBase");
    Ort::InitApi(get_base()->GetApi(ORT_API_VERSION));
    return new Ort::Env(ORT_LOGGING_LEVEL_ERROR);
  }();
  return *env;
}

bool HasHtp() { return std::filesystem::exists(PathOf(HEXBRIDGE_WHEELS) / "onnxruntime_qnn"); }

Ort::SessionOptions OnPlugin(const Settings& options) {
  Ort::Env& env = Environment();
  Ort::SessionOptions session_options;
  session_options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  // ThreadSanitizer cannot see how the pool of a prebuilt ONNX Runtime hands work over.
  session_options.SetIntraOpNumThreads(GetVariable("TSAN_OPTIONS") ? 1 : 2);
  hexbridge::AppendProvider(env, session_options, options, OwnFolder() / LibraryFileName("onnxruntime_ep_hexbridge"));
  return session_options;
}

Ort::Session OpenNetwork(const Ort::SessionOptions& options, int64_t batch) {
  return {Environment(), Network(batch), options};
}

std::vector<float> Classify(Ort::Session& session, int64_t batch) {
  const char *input = "image", *output = "scores";
  const Ort::Value image = Noise({batch, 3, kSide, kSide}, 1);
  const std::vector<Ort::Value> results = session.Run(Ort::RunOptions(), &input, &image, 1, &output, 1);
  const auto* scores = results[0].GetTensorData<float>();
  return {scores, scores + results[0].GetTensorTypeAndShapeInfo().GetElementCount()};
}

testing::AssertionResult IsRight(const std::vector<float>& scores, const Settings& options) {
  static const std::vector<float> expected = [] {
    Ort::SessionOptions plain;
    plain.SetIntraOpNumThreads(1);
    Ort::Session session = OpenNetwork(plain, kLargestBatch);
    return Classify(session, kLargestBatch);
  }();
  if (scores.empty()) return testing::AssertionFailure() << "there are no scores";
  const float tolerance = options.at("backend_type") == "htp" ? 1e-2F : 1e-5F;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (std::abs(scores[i] - expected.at(i)) <= tolerance) continue;
    return testing::AssertionFailure() << "score " << i << " is " << scores[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace hb
