#include "onnx/digest.h"

#include "ir/serialize.h"

namespace hb::onnx {
namespace {

void PutBody(ByteWriter& out, const Body& body);

void PutAttribute(ByteWriter& out, const Attribute& attribute) {
  out.PutText(attribute.name);
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::is_arithmetic_v<T>) {
          out.Put(value);
        } else if constexpr (std::is_same_v<T, TensorAttribute>) {
          Put(out, value.type);
          out.Put(Hash(value.bytes->Read().view()));
        } else if constexpr (std::is_same_v<T, std::shared_ptr<Body>>) {
          PutBody(out, *value);
        } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
          for (const std::string& item : value) out.PutText(item);
        } else if constexpr (!std::is_same_v<T, std::monostate>) {
          out.PutList(value);
        }
      },
      attribute.value);
}

void PutBody(ByteWriter& out, const Body& body) {
  out.PutList(body.inputs);
  out.PutList(body.outputs);
  for (const Node& node : body.nodes) {
    for (const std::string* text : {&node.name, &node.op, &node.domain}) out.PutText(*text);
    out.Put(node.version);
    out.PutList(node.inputs);
    out.PutList(node.outputs);
    for (const Attribute& attribute : node.attributes) PutAttribute(out, attribute);
  }
}

}  // namespace

Digest DigestOf(const Model& model) {
  ByteWriter out;
  PutBody(out, model.main);
  for (const ValueInfo& value : model.values) {
    const std::optional<TensorType> type = value.constant ? StaticType(value) : std::nullopt;
    out.Put(type.has_value());
    if (!type) continue;
    Put(out, *type);
    out.Put(Hash(value.constant->Read().view()));
  }
  return Hash(out.bytes);
}

}  // namespace hb::onnx
