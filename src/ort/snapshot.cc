#include "ort/snapshot.h"

#include <cstring>
#include <unordered_map>

#include "onnx/import.h"
#include "session/session.h"

namespace hb::ort {
namespace {

struct TensorFacts {
  onnx::ValueInfo element;
  Shape shape;
};

TensorFacts FactsOf(const OrtValue* value) {
  ONNXTensorElementDataType type{};
  const int64_t* dims = nullptr;
  size_t rank = 0;
  Check(api->GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
  return {onnx::ElementInfo(type), {dims, dims + rank}};
}

// The bytes of a tensor. Integers of 2 or 4 bits are unpacked to a byte each, and any other type is borrowed.
Blob BytesOf(const OrtValue* value) {
  const auto [element, shape] = FactsOf(value);
  const auto* data = static_cast<const uint8_t*>(Get<const void*>(api->GetTensorData, value));
  const int64_t count = Product(shape);
  if (element.bits == 0) return BorrowBlob(data, count * SizeOf(element.dtype.value()));
  auto bytes = Allocate(count);
  const int bits = element.bits, sign = element.dtype == DType::kInt8 ? 1 << (bits - 1) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int code = data[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
    bytes.get()[i] = static_cast<std::byte>((code ^ sign) - sign);
  }
  return {std::move(bytes), static_cast<size_t>(count)};
}

ConstantPtr CopyOf(const OrtValue* value) {
  const Blob bytes = BytesOf(value);
  return Constant::Of(CopyBlob(bytes.data(), bytes.size));
}

onnx::ValueInfo Describe(const OrtValueInfo* value) {
  // ONNX Runtime reports an error for a value whose type it has not inferred.
  const OrtTypeInfo* type = nullptr;
  api->ReleaseStatus(api->GetValueInfoTypeInfo(value, &type));
  if (!type) return {};
  if (Get<ONNXType>(api->GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR)
    return {.foreign_type = "sequence, map or optional"};
  const auto* tensor = Get<const OrtTensorTypeAndShapeInfo*>(api->CastTypeInfoToTensorInfo, type);
  onnx::ValueInfo info = onnx::ElementInfo(Get<ONNXTensorElementDataType>(api->GetTensorElementType, tensor));
  if (!api->TensorTypeAndShape_HasShape(tensor)) return info;
  Shape sizes(Get<size_t>(api->GetDimensionsCount, tensor));
  std::vector<const char*> names(sizes.size());
  Check(api->GetDimensions(tensor, sizes.data(), sizes.size()));
  Check(api->GetSymbolicDimensions(tensor, names.data(), names.size()));
  std::vector<onnx::Dim>& dims = info.dims.emplace();
  for (size_t i = 0; i < sizes.size(); ++i) dims.push_back({std::max<int64_t>(sizes[i], -1), names[i] ? names[i] : ""});
  return info;
}

void AttachConstant(onnx::ValueInfo& info, const OrtValueInfo* value) {
  constexpr size_t kWorthBorrowing = 512;
  const auto* tensor = Get<const OrtValue*>(api->ValueInfo_GetInitializerValue, value);
  if (!tensor) return;
  const Shape shape = FactsOf(tensor).shape;
  std::vector<onnx::Dim>& dims = info.dims.emplace();
  for (const int64_t size : shape) dims.push_back({size});
  const size_t size = Product(shape) * SizeOf(info.dtype.value());
  info.constant = size <= kWorthBorrowing
                      ? CopyOf(tensor)
                      : Constant::Lazy(Constant::FreshKey(), size, [tensor](const auto&) { return BytesOf(tensor); });
}

std::string RawAttribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t size = 0;
  // A call with no buffer fails, but reports the size that is needed.
  api->ReleaseStatus(api->ReadOpAttr(attribute, type, nullptr, 0, &size));
  std::string bytes(size, '\0');
  if (size > 0) Check(api->ReadOpAttr(attribute, type, bytes.data(), size, &size));
  return bytes;
}

template <class T, class List = std::vector<T>>
List ListAttribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  const std::string bytes = RawAttribute(attribute, type);
  List list(bytes.size() / sizeof(T));
  if (!list.empty()) std::memcpy(list.data(), bytes.data(), list.size() * sizeof(T));
  return list;
}

decltype(onnx::Attribute::value) ValueOf(const OrtOpAttr* attribute) {
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  api->ReleaseStatus(api->OpAttr_GetType(attribute, &type));
  if (type == ORT_OP_ATTR_INT) return ListAttribute<int64_t>(attribute, type).at(0);
  if (type == ORT_OP_ATTR_FLOAT) return ListAttribute<float>(attribute, type).at(0);
  if (type == ORT_OP_ATTR_INTS) return ListAttribute<int64_t, Ints>(attribute, type);
  if (type == ORT_OP_ATTR_FLOATS) return ListAttribute<float>(attribute, type);
  if (type == ORT_OP_ATTR_STRING) return RawAttribute(attribute, type);
  if (type == ORT_OP_ATTR_STRINGS) {
    const std::string bytes = RawAttribute(attribute, type);
    std::vector<std::string> texts;
    for (size_t at = 0; at < bytes.size(); at += texts.back().size() + 1) texts.emplace_back(bytes.c_str() + at);
    return texts;
  }
  OrtValue* made = nullptr;
  if (type == ORT_OP_ATTR_TENSOR) api->ReleaseStatus(api->OpAttr_GetTensorAttributeAsOrtValue(attribute, &made));
  const Owned<OrtValue> tensor(made, api->ReleaseValue);
  const TensorFacts facts = made ? FactsOf(made) : TensorFacts();
  if (!facts.element.dtype) return {};
  return onnx::TensorAttribute{{*facts.element.dtype, facts.shape}, CopyOf(made)};
}

class Copier {
 public:
  onnx::Model Run(const OrtGraph* graph, const OrtNode* fused) {
    model_.main = CopyBody(graph);
    const bool is_context = model_.main.nodes.size() == 1 && model_.main.nodes[0].op == "EPContext";
    scopes_.push_back(std::move(outermost_));
    if (fused) {
      model_.main.inputs = is_context ? model_.main.nodes[0].inputs : IdsOf(InputsOf(fused));
      model_.main.outputs = is_context ? model_.main.nodes[0].outputs : IdsOf(OutputsOf(fused));
      std::erase(model_.main.inputs, -1);
      std::erase(model_.main.outputs, -1);
    } else {
      model_.main.inputs.insert(model_.main.inputs.end(), captured_.begin(), captured_.end());
    }
    onnx::NameNodes(model_);
    return std::move(model_);
  }

 private:
  using NameScope = std::unordered_map<std::string, int>;

  int Define(const OrtValueInfo* value, NameScope& scope) {
    if (!value) return -1;
    const auto [entry, is_new] = scope.emplace(NameOf(value), model_.values.size());
    if (!is_new) return entry->second;
    onnx::ValueInfo& info = model_.values.emplace_back(Describe(value));
    info.name = entry->first;
    if (info.dtype && Get<bool>(api->ValueInfo_IsConstantInitializer, value)) AttachConstant(info, value);
    return entry->second;
  }

  // A name that no scope defines comes from outside the graph that is being copied.
  int IdOf(const OrtValueInfo* value) {
    if (!value) return -1;
    const std::string name = NameOf(value);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    return captured_.emplace_back(Define(value, scopes_.front()));
  }

  std::vector<int> IdsOf(const std::vector<const OrtValueInfo*>& values) {
    std::vector<int> ids;
    ids.reserve(values.size());
    for (const OrtValueInfo* value : values) ids.push_back(IdOf(value));
    return ids;
  }

  onnx::Node CopyNode(const OrtNode* source) {
    onnx::Node node{Get<const char*>(api->Node_GetName, source), Get<const char*>(api->Node_GetOperatorType, source),
                    Get<const char*>(api->Node_GetDomain, source), Get<int>(api->Node_GetSinceVersion, source)};
    node.inputs = IdsOf(InputsOf(source));
    node.captures = IdsOf(GetAll<OrtValueInfo>(api->Node_GetNumImplicitInputs, api->Node_GetImplicitInputs, source));
    std::vector<const OrtGraph*> bodies(Get<size_t>(api->Node_GetNumSubgraphs, source));
    std::vector<const char*> body_names(bodies.size());
    if (!bodies.empty()) Check(api->Node_GetSubgraphs(source, bodies.data(), bodies.size(), body_names.data()));
    for (const OrtOpAttr* attribute : GetAll<OrtOpAttr>(api->Node_GetNumAttributes, api->Node_GetAttributes, source)) {
      const std::string name = Get<const char*>(api->OpAttr_GetName, attribute);
      const size_t body = std::find(body_names.begin(), body_names.end(), name) - body_names.begin();
      if (body < bodies.size() && scopes_.size() <= kMaxNesting) {
        node.attributes.push_back({name, std::make_shared<onnx::Body>(CopyBody(bodies[body]))});
      } else if (body < bodies.size()) {
        Refuse("The model nests If, Loop or Scan deeper than the limit of {}.", kMaxNesting);
      } else {
        node.attributes.push_back({name, ValueOf(attribute)});
      }
    }
    for (const OrtValueInfo* output : OutputsOf(source)) node.outputs.push_back(Define(output, scopes_.back()));
    if (node.name.empty() && !node.outputs.empty() && node.outputs[0] >= 0)
      node.name = node.op + "_" + model_.values[node.outputs[0]].name;
    node.importer = onnx::FindImporter(node);
    return node;
  }

  onnx::Body CopyBody(const OrtGraph* graph) {
    const std::vector<const OrtNode*> nodes = NodesOf(graph);
    if ((node_count_ += nodes.size()) > kMaxNodes) Refuse("The model has more than the limit of {} nodes.", kMaxNodes);
    onnx::Body body;
    scopes_.emplace_back();
    for (const OrtValueInfo* input : GetAll<OrtValueInfo>(api->Graph_GetNumInputs, api->Graph_GetInputs, graph)) {
      const int id = Define(input, scopes_.back());
      if (!model_.values[id].constant) body.inputs.push_back(id);
    }
    for (const OrtValueInfo* value :
         GetAll<OrtValueInfo>(api->Graph_GetNumInitializers, api->Graph_GetInitializers, graph)) {
      if (scopes_.size() > 1) Define(value, scopes_.back());
    }
    body.nodes.reserve(nodes.size());
    for (const OrtNode* node : nodes) body.nodes.push_back(CopyNode(node));
    body.outputs = IdsOf(GetAll<OrtValueInfo>(api->Graph_GetNumOutputs, api->Graph_GetOutputs, graph));
    outermost_ = std::move(scopes_.back());
    scopes_.pop_back();
    return body;
  }

  onnx::Model model_;
  std::vector<NameScope> scopes_;
  NameScope outermost_;  // the scope that ended last
  std::vector<int> captured_;
  size_t node_count_ = 0;
};

}  // namespace

std::vector<const OrtNode*> NodesOf(const OrtGraph* graph) {
  return GetAll<OrtNode>(api->Graph_GetNumNodes, api->Graph_GetNodes, graph);
}
std::vector<const OrtValueInfo*> InputsOf(const OrtNode* node) {
  return GetAll<OrtValueInfo>(api->Node_GetNumInputs, api->Node_GetInputs, node);
}
std::vector<const OrtValueInfo*> OutputsOf(const OrtNode* node) {
  return GetAll<OrtValueInfo>(api->Node_GetNumOutputs, api->Node_GetOutputs, node);
}
std::string NameOf(const OrtValueInfo* value) { return Get<const char*>(api->GetValueInfoName, value); }

onnx::Model Snapshot(const OrtGraph* graph, const OrtNode* fused) { return Copier().Run(graph, fused); }

}  // namespace hb::ort
