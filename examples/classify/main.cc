// Classifies an image with an ImageNet model, through Hexbridge.
#include <hexbridge/hexbridge.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <stdexcept>

#include "picture.h"

namespace {

constexpr char kUsage[] = R"(usage: classify [--cpu | --gpu | --htp] [--loop COUNT] [--labels FILE] MODEL PICTURE

  --cpu, --gpu, --htp   the backend; the default is the NPU if there is one, else the CPU
  --loop COUNT          create, run and destroy the session this many times
  --labels FILE         the classes' names, one on each line)";

struct Request {
  std::unordered_map<std::string, std::string> provider_options;
  std::vector<std::string> files, labels;
  int loops = 1;
};

std::vector<std::string> ReadLines(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

Request Parse(const std::vector<std::string>& arguments) {
  Request request;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    const bool has_value = i + 1 < arguments.size();
    if (word == "--cpu" || word == "--gpu" || word == "--htp") {
      request.provider_options["backend_type"] = word.substr(2);
    } else if (word == "--loop" && has_value) {
      request.loops = std::atoi(arguments[++i].c_str());
    } else if (word == "--labels" && has_value) {
      request.labels = ReadLines(arguments[++i]);
    } else if (word[0] == '-') {
      throw std::invalid_argument(kUsage);
    } else {
      request.files.push_back(word);
    }
  }
  if (request.files.size() != 2 || request.loops < 1) throw std::invalid_argument(kUsage);
  return request;
}

// The session is a local value, so returning destroys it and frees its share of the NPU.
std::vector<float> Classify(Ort::Env& env, const Request& request) {
  Ort::SessionOptions options;
  hexbridge::AppendProvider(env, options, request.provider_options);
  Ort::Session session(env, std::filesystem::path(request.files[0]).c_str(), options);

  // Where the model leaves a dimension open, use one image of 224 by 224.
  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  constexpr int64_t kUsual[] = {1, 3, 224, 224};
  for (size_t i = 0; i < std::min<size_t>(shape.size(), 4); ++i) shape[i] = shape[i] < 0 ? kUsual[i] : shape[i];
  if (shape.size() != 4 || shape[0] != 1 || shape[1] != 3) {
    throw std::runtime_error("the model's input must be [1, 3, height, width]");
  }
  std::vector<float> planes = LoadPicture(request.files[1], static_cast<int>(shape[2]), static_cast<int>(shape[3]));
  const Ort::Value input = Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault),
                                                    planes.data(), planes.size(), shape.data(), shape.size());

  const std::string input_name = session.GetInputNames()[0], output_name = session.GetOutputNames()[0];
  const char *inputs[] = {input_name.c_str()}, *outputs[] = {output_name.c_str()};
  const std::vector<Ort::Value> results = session.Run(Ort::RunOptions(), inputs, &input, 1, outputs, 1);
  const Ort::TensorTypeAndShapeInfo type = results[0].GetTensorTypeAndShapeInfo();
  if (type.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
    throw std::runtime_error("the model's output must be float");
  }
  const auto* scores = results[0].GetTensorData<float>();
  return {scores, scores + type.GetElementCount()};
}

void PrintBest(const std::vector<float>& scores, const std::vector<std::string>& labels) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return scores[a] > scores[b]; });
  order.resize(std::min<size_t>(order.size(), 5));
  for (const size_t index : order) {
    std::printf("%8.3f  class %zu  %s\n", scores[index], index, index < labels.size() ? labels[index].c_str() : "");
  }
}

}  // namespace

int main(int count, char** arguments) try {
  const Request request = Parse({arguments + 1, arguments + count});
  Ort::Env env;
  const auto start = std::chrono::steady_clock::now();
  std::vector<float> scores;
  for (int loop = 0; loop < request.loops; ++loop) scores = Classify(env, request);
  const std::chrono::duration<double, std::milli> spent = std::chrono::steady_clock::now() - start;
  PrintBest(scores, request.labels);
  std::printf("%.1f ms to create, run and destroy a session (mean of %d)\n", spent.count() / request.loops,
              request.loops);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
