// Graphs as JSON, for people and their scripts.
#include <list>

#include "compile/lowered_graph.h"
#include "ir/op_table.h"
#include "qnn/codec/encode.h"
#include "report/json.h"

namespace hb {
namespace {

Json JsonOf(const TensorType& type) {
  Json json = {{"data_type", NameOf(type.dtype)}, {"dims", type.shape}};
  if (!type.quant) return json;
  json["quant_params"] = {{"scales", type.quant->scales}, {"zero_points", type.quant->zero_points}};
  if (type.quant->per_axis()) json["quant_params"]["axis"] = type.quant->axis;
  return json;
}

Json JsonOf(const onnx::Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) -> Json {
        if constexpr (std::is_same_v<T, onnx::TensorAttribute>) {
          return JsonOf(value.type);
        } else if constexpr (std::is_same_v<T, std::monostate> || std::is_same_v<T, std::shared_ptr<onnx::Body>>) {
          return nullptr;
        } else {
          return value;
        }
      },
      attribute.value);
}

}  // namespace

Json JsonOf(const onnx::Model& model) {
  const auto names = [&](const std::vector<int>& ids) {
    Json list = Json::array();
    for (const int id : ids) list.push_back(id < 0 ? "" : model.values[id].name);
    return list;
  };
  Json nodes = Json::array(), values = Json::array();
  for (const onnx::Node& node : model.main.nodes) {
    Json attributes = Json::object();
    for (const onnx::Attribute& attribute : node.attributes) {
      if (node.op != "EPContext") attributes[attribute.name] = JsonOf(attribute);
    }
    nodes.push_back({{"name", node.name},
                     {"op_type", node.op},
                     {"domain", node.domain},
                     {"inputs", names(node.inputs)},
                     {"outputs", names(node.outputs)},
                     {"attributes", attributes}});
  }
  for (const onnx::ValueInfo& value : model.values) {
    Json dims;
    for (const onnx::Dim& dim : value.dims.value_or(std::vector<onnx::Dim>()))
      dims.push_back(dim.size < 0 ? Json(dim.name) : Json(dim.size));
    values.push_back({{"name", value.name},
                      {"data_type", value.dtype ? NameOf(*value.dtype) : value.foreign_type},
                      {"dims", value.dims && dims.is_null() ? Json::array() : dims},
                      {"constant", value.constant != nullptr}});
  }
  return {{"inputs", names(model.main.inputs)},
          {"outputs", names(model.main.outputs)},
          {"nodes", nodes},
          {"values", values}};
}

Json JsonOf(const StageGraph& stage_graph) {
  const Graph& graph = *stage_graph.graph;
  // Inserting by key into an ordered object takes linear time.
  nlohmann::json nodes = nlohmann::json::object(), tensors = nlohmann::json::object();
  std::vector<std::string> names(graph.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) names[graph.outputs[i]->id] = stage_graph.names.outputs[i];
  for (size_t place = 0; Value node : graph.Order()) {
    std::string& name = names[node->id];
    const char* role = node.is(Op::kInput)  ? "input"
                       : node.is_constant() ? "static"
                       : name.empty()       ? "native"
                                            : "output";
    if (node.is(Op::kInput)) name = stage_graph.names.inputs[node.attrs().Int(AttrKey::kIndex)];
    if (name.empty()) name = fmt::format("hb_t{}", place);
    (tensors[name] = JsonOf(node.type()))["type"] = role;
    const std::string node_name = qnn::NodeName(place++, graph.NameOf(node));
    if (node->inputs.empty()) continue;
    const qnn::EncodedOp op(node, node_name, {}, {}, [](abi::Tensor&) {});
    Json inputs = Json::array(), params = Json::object();
    for (Value input : node->inputs) inputs.push_back(names[input->id]);
    for (const Attr& attr : node.attrs().items) {
      params[std::string(NameOf(attr.key))] = !attr.list.empty() ? Json(attr.list)
                                              : attr.real != 0   ? Json(attr.real)
                                                                 : Json(attr.integer);
    }
    nodes[node_name] = Json{{"package", op.config.package}, {"type", op.config.type}, {"input_names", inputs},
                            {"output_names", {name}},       {"params", params},       {"onnx_nodes", SourcesOf(node)}};
  }
  return {{"name", stage_graph.names.graph}, {"graph", {{"nodes", Json(nodes)}, {"tensors", Json(tensors)}}}};
}

}  // namespace hb
