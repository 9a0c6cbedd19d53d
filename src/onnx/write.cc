// A minimal protobuf writer for ONNX models. The field numbers are those of onnx.proto.
#include "onnx/write.h"

#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "ir/shape.h"

namespace hb::onnx {
namespace {

// One protobuf message.
struct Message {
  std::string bytes;

  Message& Int(int field, int64_t value) { return Varint(field << 3).Varint(value); }
  Message& Float(int field, float value) {
    Varint(field << 3 | 5).bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  Message& Text(int field, std::string_view text) {
    Varint(field << 3 | 2).Varint(text.size()).bytes.append(text);
    return *this;
  }
  Message& Nest(int field, const Message& inner) { return Text(field, inner.bytes); }

 private:
  Message& Varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    bytes += static_cast<char>(value);
    return *this;
  }
};

// A Model holds ONNX's 2-bit and 4-bit integers as a byte each, so they are packed again here.
Message TensorProto(const TensorType& type, int bits, const Blob& data) {
  Message tensor;
  for (const int64_t size : type.shape) tensor.Int(1, size);
  tensor.Int(2, OnnxTypeOf(type.dtype, bits));
  if (bits == 0) return std::move(tensor.Text(9, data.view()));
  std::string packed(CeilDiv(type.count() * bits, 8), '\0');
  for (int64_t i = 0; i < type.count(); ++i) {
    packed[i * bits / 8] |= static_cast<char>((data.view()[i] & ((1 << bits) - 1)) << (i * bits % 8));
  }
  return std::move(tensor.Text(9, packed));
}

class ModelWriter {
 public:
  explicit ModelWriter(const Model& model) : model_(model) {}

  std::string Write() {
    constexpr int kIrVersion = 10;
    constexpr size_t kProtobufLimit = INT32_MAX - (64 << 20);
    size_t weights = 0;
    for (const ValueInfo& value : model_.values) weights += value.constant ? value.constant->size() : 0;
    if (weights > kProtobufLimit) Refuse("its weights are beyond the 2 GB that an ONNX model holds");
    Message graph = GraphProto(model_.main), file;
    for (int id = 0; const ValueInfo& value : model_.values) {
      const std::string name = WrittenName(id++);
      const auto type = value.constant ? StaticType(value) : std::nullopt;
      if (type) graph.Nest(5, TensorProto(*type, value.bits, value.constant->Read()).Text(8, name));
    }
    file.Int(1, kIrVersion).Nest(7, graph);
    for (const auto& [domain, version] : opsets_) file.Nest(8, Message().Text(1, domain).Int(2, version));
    return std::move(file.bytes);
  }

 private:
  Message ValueInfoProto(const std::string& name, const ValueInfo& value, bool with_shape) const {
    Message info, tensor, shape;
    info.Text(1, name);
    if (!value.dtype) return info;
    tensor.Int(1, OnnxTypeOf(*value.dtype, value.bits));
    if (with_shape && value.dims) {
      for (const Dim& dim : *value.dims) shape.Nest(1, dim.size < 0 ? Message() : Message().Int(1, dim.size));
      tensor.Nest(2, shape);
    }
    return info.Nest(2, Message().Nest(1, tensor));
  }

  Message AttributeProto(const Attribute& attribute) {
    constexpr int kType = 20;
    Message out;
    out.Text(1, attribute.name);
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::is_same_v<T, float>) {
            out.Int(kType, 1).Float(2, value);
          } else if constexpr (std::is_same_v<T, int64_t>) {
            out.Int(kType, 2).Int(3, value);
          } else if constexpr (std::is_same_v<T, std::string>) {
            out.Int(kType, 3).Text(4, value);
          } else if constexpr (std::is_same_v<T, TensorAttribute>) {
            out.Int(kType, 4).Nest(5, TensorProto(value.type, 0, value.bytes->Read()));
          } else if constexpr (std::is_same_v<T, std::shared_ptr<Body>>) {
            out.Int(kType, 5).Nest(6, GraphProto(*value));
          } else if constexpr (std::is_same_v<T, std::vector<float>>) {
            out.Int(kType, 6);
            for (const float item : value) out.Float(7, item);
          } else if constexpr (std::is_same_v<T, Ints>) {
            out.Int(kType, 7);
            for (const int64_t item : value) out.Int(8, item);
          } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
            out.Int(kType, 8);
            for (const std::string& item : value) out.Text(9, item);
          } else {
            Refuse("the attribute {} has a type that we cannot read", attribute.name);
          }
        },
        attribute.value);
    return out;
  }

  Message NodeProto(const Node& node) {
    // A node's version is the opset that last changed its operator, so the latest of them suits every node.
    int& opset = opsets_[node.domain == "ai.onnx" ? "" : node.domain];
    opset = std::max(opset, node.version);
    Message out;
    for (const int id : node.inputs) out.Text(1, WrittenName(id));
    for (const int id : node.outputs) out.Text(2, WrittenName(id));
    for (const Attribute& attribute : node.attributes) out.Nest(5, AttributeProto(attribute));
    return out.Text(4, node.op).Text(7, node.domain);
  }

  Message GraphProto(const Body& body) {
    const bool is_nested = &body != &model_.main;
    Message graph;
    graph.Text(2, "graph");
    std::set<int> computed;
    for (const Node& node : body.nodes) {
      graph.Nest(1, NodeProto(node));
      computed.insert(node.outputs.begin(), node.outputs.end());
    }
    for (const int id : body.inputs) {
      if (!model_.values[id].constant) graph.Nest(11, ValueInfoProto(WrittenName(id), model_.values[id], is_nested));
    }
    for (const int id : body.outputs) {
      std::string name = WrittenName(id);
      // All constants go into the outermost graph, and a body may not return an outer value as it is.
      if (is_nested && !computed.contains(id)) {
        const std::string copy = fmt::format("copy{}", copies_++);
        graph.Nest(1, Message().Text(1, std::exchange(name, copy)).Text(2, copy).Text(4, "Identity"));
      }
      graph.Nest(12, ValueInfoProto(name, model_.values[id], is_nested));
    }
    return graph;
  }

  const Model& model_;
  std::map<std::string, int> opsets_{{"", 1}};
  int copies_ = 0;
};

}  // namespace

std::string WrittenName(int id) { return id < 0 ? "" : fmt::format("v{}", id); }
std::string WriteModel(const Model& model) { return ModelWriter(model).Write(); }

}  // namespace hb::onnx
