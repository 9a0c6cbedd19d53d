#include "partition/scraps.h"

#include <algorithm>
#include <map>
#include <set>

namespace hb {
namespace {

// Sizes are open, so weights stand for work. A scrap has at most this many, and all together at most this share.
constexpr int64_t kMostWeights = 1 << 18;
constexpr double kLargestShare = 0.05;

struct Load {
  int64_t weights = 0;
  bool convolves_images = false;  // which is much work with few weights
  bool has_open_shapes = false;
};

Load LoadOf(const onnx::Model& model, const std::vector<int>& group) {
  Load load;
  std::set<int> seen;
  for (const int index : group) {
    const onnx::Node& node = model.main.nodes[index];
    const bool is_convolution = node.op.find("Conv") != std::string::npos;
    for (const int id : OperandsOf(node)) {
      const onnx::ValueInfo& operand = model.values[id];
      load.convolves_images = load.convolves_images || (is_convolution && operand.dims && operand.dims->size() > 3);
      if (!seen.insert(id).second) continue;
      const std::optional<TensorType> type = onnx::StaticType(operand);
      load.has_open_shapes = load.has_open_shapes || !type;
      // A vector is a bias or a list of sizes, and a table is only looked up.
      if (operand.constant && type && type->rank() > 1 && !node.op.starts_with("Gather")) load.weights += type->count();
    }
    // A body's work is not counted, so it may be anything.
    if (!node.captures.empty()) load.weights += kMostWeights + 1;
    seen.insert(node.outputs.begin(), node.outputs.end());
  }
  return load;
}

bool IsCutByData(const Refusals& refusals) {
  using enum RefusalKind;
  return std::ranges::any_of(refusals, [](const std::optional<Refusal>& refusal) {
    return IsRefusedAs(refusal, kDataDependentShape) || IsRefusedAs(refusal, kDataDependentInput) ||
           IsRefusedAs(refusal, kRandom);
  });
}

}  // namespace

void LeaveScraps(const onnx::Model& model, Partitioning& partitioning) {
  if (!IsCutByData(partitioning.refusals)) return;
  std::multimap<int64_t, std::vector<int>*> by_weights;
  int64_t total = 0;
  for (std::vector<int>& group : partitioning.groups) {
    const Load load = LoadOf(model, group);
    total += load.weights;
    if (load.has_open_shapes && !load.convolves_images && load.weights <= kMostWeights) {
      by_weights.emplace(load.weights, &group);
    }
  }
  double room = kLargestShare * static_cast<double>(total);
  for (const auto& [weights, group] : by_weights) {
    room -= static_cast<double>(weights);
    if (room <= 0) break;
    for (const int index : *group) {
      partitioning.refusals[index] = {RefusalKind::kTooLittleWork,
                                      "its partition has too little work to repay a compile for each shape"};
    }
    group->clear();
  }
  std::erase_if(partitioning.groups, [](const std::vector<int>& group) { return group.empty(); });
}

}  // namespace hb
