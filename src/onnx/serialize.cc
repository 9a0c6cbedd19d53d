#include "onnx/serialize.h"

#include "ir/serialize.h"
#include "onnx/import.h"

namespace hb::onnx {
namespace {

// Stored formats hold these numbers, and the places of the alternatives in Attribute::value: append only.
enum class Stored : uint8_t { kNoConstant, kLeftOut, kKept };

void PutAttribute(ByteWriter& out, const Attribute& attribute) {
  out.PutText(attribute.name);
  out.Put(static_cast<uint8_t>(attribute.value.index()));
  const auto put = [&]<class T>(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      out.Put(value);
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      out.Put<uint64_t>(value.size());
      for (const std::string& text : value) out.PutText(text);
    } else if constexpr (std::is_same_v<T, TensorAttribute>) {
      hb::Put(out, value.type);
      out.PutAligned(value.bytes->Read().view());
    } else if constexpr (std::is_same_v<T, std::shared_ptr<Body>>) {
      PutBody(out, *value);
    } else if constexpr (!std::is_same_v<T, std::monostate>) {
      out.PutList(value);
    }
  };
  std::visit(put, attribute.value);
}

ValueInfo GetValue(ByteReader& in) {
  ValueInfo info = ElementInfo(in.Get<int32_t>());
  if (!info.dtype) info = {};
  info.name = in.GetText();
  if (in.Get<uint8_t>() != 0) {
    info.dims.emplace();
    for (const int64_t size : in.GetList<int64_t>()) info.dims->push_back({size});
  }
  const auto stored = in.Get<Stored>();
  if (stored == Stored::kNoConstant) return info;
  const std::optional<TensorType> type = StaticType(info);
  if (!type) Fail<InvalidBinary>("a constant has no type");
  Verify(*type);
  const auto missing = [name = info.name](const std::vector<Blob>&) -> Blob {
    Refuse("the context model lacks the values of '{}'", name);
  };
  info.constant = stored == Stored::kKept ? Constant::Of(in.GetAligned())
                                          : Constant::Lazy(Constant::FreshKey(), type->bytes(), missing);
  return info;
}

struct BodyReader {
  ByteReader& in;
  int value_count;

  // -1 stands for an optional value that is left out.
  std::vector<int> Ids(int least) const {
    std::vector<int> ids = in.GetList<int>();
    for (const int id : ids) {
      if (id < least || id >= value_count) Fail<InvalidBinary>("a node names a value that is missing");
    }
    return ids;
  }

  decltype(Attribute::value) AttributeValue(int depth) const {
    switch (in.Get<uint8_t>()) {
      case 1:
        return in.Get<int64_t>();
      case 2:
        return in.Get<float>();
      case 3:
        return in.GetText();
      case 4:
        return in.GetList<int64_t, Ints>();
      case 5:
        return in.GetList<float>();
      case 6: {
        std::vector<std::string> texts;
        for (size_t left = in.GetCount(); left > 0; --left) texts.push_back(in.GetText());
        return texts;
      }
      case 7:
        return TensorAttribute{GetType(in), Constant::Of(in.GetAligned())};
      case 8:
        return std::make_shared<Body>(Read(depth + 1));
      default:
        return {};
    }
  }

  Body Read(int depth) const {
    constexpr int kDeepest = 32;
    if (depth > kDeepest) Fail<InvalidBinary>("its nodes are nested too deeply");
    Body body{{}, Ids(0), Ids(0)};
    for (size_t nodes = in.GetCount(); nodes > 0; --nodes) {
      Node node{in.GetText(), in.GetText(), in.GetText(), in.Get<int32_t>(), Ids(-1), Ids(-1), Ids(0)};
      for (size_t left = in.GetCount(); left > 0; --left)
        node.attributes.push_back({in.GetText(), AttributeValue(depth)});
      node.importer = FindImporter(node);
      body.nodes.push_back(std::move(node));
    }
    return body;
  }
};

}  // namespace

void PutBody(ByteWriter& out, const Body& body) {
  out.PutList(body.inputs);
  out.PutList(body.outputs);
  out.Put<uint64_t>(body.nodes.size());
  for (const Node& node : body.nodes) {
    for (const std::string* text : {&node.name, &node.op, &node.domain}) out.PutText(*text);
    out.Put<int32_t>(node.version);
    for (const std::vector<int>* ids : {&node.inputs, &node.outputs, &node.captures}) out.PutList(*ids);
    out.Put<uint64_t>(node.attributes.size());
    for (const Attribute& attribute : node.attributes) PutAttribute(out, attribute);
  }
}

void Put(ByteWriter& out, const Model& model, const std::vector<bool>& is_kept) {
  out.Put<uint64_t>(model.values.size());
  for (size_t id = 0; id < model.values.size(); ++id) {
    const ValueInfo& info = model.values[id];
    out.Put<int32_t>(info.dtype ? OnnxTypeOf(*info.dtype, info.bits) : 0);
    out.PutText(info.name);
    out.Put<uint8_t>(info.dims.has_value());
    if (info.dims) {
      Ints sizes;
      for (const Dim& dim : *info.dims) sizes.push_back(dim.size);
      out.PutList(sizes);
    }
    out.Put(!info.constant ? Stored::kNoConstant : is_kept[id] ? Stored::kKept : Stored::kLeftOut);
    if (info.constant && is_kept[id]) out.PutAligned(info.constant->Read().view());
  }
  PutBody(out, model.main);
}

Model GetModel(ByteReader& in) {
  Model model;
  try {
    for (size_t left = in.GetCount(); left > 0; --left) model.values.push_back(GetValue(in));
  } catch (const Error& error) {
    throw InvalidBinary(error.what());
  }
  model.main = BodyReader{in, static_cast<int>(model.values.size())}.Read(0);
  NameNodes(model);
  return model;
}

}  // namespace hb::onnx
