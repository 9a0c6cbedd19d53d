#include "decoder/caches.h"

#include <algorithm>

#include "onnx/ep_context_node.h"
#include "partition/support.h"

namespace hb::decoder {
namespace {

constexpr int kRowAxis = 2, kCacheRank = 4;

bool MayBeCache(const onnx::ValueInfo& input) {
  return !input.constant && input.dims && input.dims->size() == kCacheRank &&
         (input.dtype == DType::kFloat32 || input.dtype == DType::kFloat16);
}

bool IsAlongRows(const onnx::Node& node, int64_t usual_axis) {
  const int64_t axis = onnx::IntAttribute(node, "axis", usual_axis);
  return axis == kRowAxis || axis == kRowAxis - kCacheRank;
}

int OperandAt(const std::vector<int>& ids, int place) { return place >= 0 && place < ids.size() ? ids[place] : -1; }

// How `node` adds rows to the cache `id`, and the id of the result.
std::pair<Growth, int> GrowthBy(const onnx::Node& node, int id) {
  const bool is_first = OperandAt(node.inputs, 0) == id;
  if (node.op == "Concat" && is_first && node.inputs.size() == 2 && IsAlongRows(node, 0))
    return {Growth::kJoined, node.outputs[0]};
  if (node.op == "TensorScatter" && is_first && IsAlongRows(node, kRowAxis) &&
      onnx::TextAttribute(node, "mode") != "circular")
    return {Growth::kScattered, node.outputs[0]};
  const FusedOperator* fused = FusedOperatorOf(node);
  const bool is_windowed = onnx::IntAttribute(node, "sliding_window_cache", 0) != 0;
  for (int i = 0; fused && fused->past_keys >= 0 && i < 2; ++i) {
    if (OperandAt(node.inputs, fused->past_keys + i) == id)
      return {is_windowed ? Growth::kWindowed : fused->growth, OperandAt(node.outputs, 1 + i)};
  }
  return {Growth::kNone, -1};
}

using Readers = std::vector<std::vector<int>>;

// Whether a product or an attention takes the value as its keys or values, with only its layout and scale changed.
bool IsAttendedTo(const onnx::Model& model, const Readers& readers, int id) {
  constexpr std::string_view kOnTheWay[] = {"Transpose", "Reshape", "Unsqueeze", "Expand", "Cast", "Mul", "Div"};
  while (!readers[id].empty()) {
    const onnx::Node& node = model.main.nodes[readers[id][0]];
    const FusedOperator* fused = FusedOperatorOf(node);
    if (fused && fused->attends) return OperandAt(node.inputs, 1) == id || OperandAt(node.inputs, 2) == id;
    if (node.op == "MatMul" || node.op == "FusedMatMul") return node.inputs.at(1) == id;
    if (std::ranges::count(kOnTheWay, node.op) == 0 || node.inputs.at(0) != id) break;
    id = node.outputs[0];
  }
  return false;
}

}  // namespace

const FusedOperator* FusedOperatorOf(const onnx::Node& node) {
  static const FusedOperator kRows[] = {
      {"Attention", {3, 6}, true, 4},
      {"com.microsoft.MultiHeadAttention", {4, 5}, true, 6},
      {"com.microsoft.GroupQueryAttention", {5, 6, 7, 8, 9, 10}, true, 3, Growth::kGrouped},
      {"RotaryEmbedding", {1, 2, 3}},
      {"com.microsoft.RotaryEmbedding", {1, 2, 3}},
  };
  if (!node.importer) return nullptr;
  const auto* found = std::ranges::find(kRows, node.importer->name, &FusedOperator::name);
  return found == std::end(kRows) ? nullptr : found;
}

TensorType FoundCaches::TypeAfter(int id, Value cache, Value added) const {
  const auto found = by_value.find(id);
  if (found == by_value.end() || !list[found->second].grows() || added.rank() != kCacheRank)
    Refuse("its past is not an input whose longer version is an output");
  const bool is_scattered = list[found->second].growth == Growth::kScattered;
  return {added.dtype(), With(added.shape(), kRowAxis, cache.dim(kRowAxis) + (is_scattered ? 0 : added.dim(kRowAxis)))};
}

void FoundCaches::ImportNode(onnx::Scope& scope, const onnx::Node& node, const onnx::Decoding& decoding) const {
  const int first = OperandAt(node.inputs, 0);
  const auto cache = by_value.find(first);
  if (cache == by_value.end() || !list[cache->second].grows() || ReadsShape(node))
    return scope.ImportNode(node, FusedOperatorOf(node) ? &decoding : nullptr);
  const onnx::Import op(scope, node);
  scope.Bind(node.outputs[0], decoding.append(first, op.Input(0), op.Input(1)));
}

bool MayHaveCaches(const onnx::Model& model) {
  return std::ranges::count_if(model.main.inputs, [&](int id) { return MayBeCache(model.values[id]); }) >= 2;
}

FoundCaches FindCaches(const onnx::Model& model) {
  const onnx::Body& body = model.main;
  Readers readers(model.values.size());
  for (int index = 0; index < body.nodes.size(); ++index) {
    if (ReadsShape(body.nodes[index])) continue;
    for (const int id : OperandsOf(body.nodes[index])) readers[id].push_back(index);
  }

  FoundCaches found;
  for (const bool grows : {true, false}) {
    for (int32_t place = 0; place < body.inputs.size(); ++place) {
      const int id = body.inputs[place];
      if (!MayBeCache(model.values[id]) || readers[id].empty() || found.by_value.contains(id)) continue;
      Cache cache{place};
      if (grows) {
        const auto [growth, result] = GrowthBy(body.nodes[readers[id][0]], id);
        const auto output = std::ranges::find(body.outputs, result);
        if (output == body.outputs.end() || readers[id].size() > 1) continue;
        const bool is_fused = FusedOperatorOf(body.nodes[readers[id][0]]);
        if (!is_fused && !IsAttendedTo(model, readers, result)) continue;
        cache = {place, static_cast<int32_t>(output - body.outputs.begin()), growth};
      } else if (found.list.empty() || !IsAttendedTo(model, readers, id)) {
        continue;
      }
      found.by_value[id] = found.list.size();
      found.list.push_back(cache);
      found.readers.push_back(readers[id][0]);
    }
  }
  return found;
}

}  // namespace hb::decoder
