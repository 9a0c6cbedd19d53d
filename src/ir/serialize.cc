#include "ir/serialize.h"

#include "ir/op_table.h"
#include "ir/ops.h"

namespace hb {
namespace {

void Put(ByteWriter& out, const Attrs& attrs) {
  out.Put<uint64_t>(attrs.items.size());
  for (const Attr& attr : attrs.items) {
    out.PutText(NameOf(attr.key));
    out.Put(attr.integer);
    out.Put(attr.real);
    out.PutList(attr.list);
  }
}

AttrKey KeyNamed(std::string_view name) {
  for (int key = 0; key < static_cast<int>(AttrKey::kNone); ++key) {
    if (NameOf(static_cast<AttrKey>(key)) == name) return static_cast<AttrKey>(key);
  }
  Fail<InvalidBinary>("it holds an unknown attribute");
}

Attrs GetAttrs(ByteReader& in) {
  Attrs attrs;
  for (size_t left = in.GetCount(); left > 0; --left) {
    Attr& attr = attrs.items.emplace_back(KeyNamed(in.GetText()), 0);
    attr.integer = in.Get<int64_t>();
    attr.real = in.Get<double>();
    attr.list = in.GetList<int64_t, Ints>();
  }
  return attrs;
}

Values GetValues(ByteReader& in, const Values& earlier) {
  Values values;
  for (uint32_t place : in.GetList<uint32_t>()) {
    if (place >= earlier.size()) Fail<InvalidBinary>("a node comes before its input");
    values.push_back(earlier[place]);
  }
  return values;
}

ConstantPtr GetConstant(ByteReader& in, ReadConstants& read) {
  const auto number = in.Get<uint32_t>();
  if (number > read.size()) Fail<InvalidBinary>("a constant is missing");
  return number < read.size() ? read[number] : read.emplace_back(Constant::Of(in.GetAligned()));
}

// Keys differ from one process to the next, so equal constants are found by their bytes.
void PutConstant(ByteWriter& out, const Constant& constant, WrittenConstants& written) {
  const Blob bytes = constant.Read();
  const auto [entry, is_new] = written.numbers.emplace(Hash(bytes.view()), written.numbers.size());
  out.Put(entry->second);
  if (is_new) written.as_digests ? out.Put(entry->first) : out.PutAligned(bytes.view());
}

Value GetNode(ByteReader& in, Graph& graph, const Values& earlier, ReadConstants& read) {
  const OpDef* def = FindOp(in.GetText());
  if (!def) Fail<InvalidBinary>("it holds an unknown operator");
  Attrs attrs = GetAttrs(in);
  TensorType type = GetType(in);
  Values inputs = GetValues(in, earlier);
  graph.current_origins = in.GetList<int, Origins>();
  for (int origin : graph.current_origins) {
    if (origin < 0 || origin >= graph.origin_names->size()) Fail<InvalidBinary>("a node's name is missing");
  }
  if (def->op == Op::kConstant) return graph.Const(std::move(type), GetConstant(in, read));
  if (def->op == Op::kInput) return graph.Input(static_cast<int>(attrs.Int(AttrKey::kIndex)), std::move(type));
  return MakeChecked(def->op, std::move(inputs), std::move(attrs), type);
}

}  // namespace

void Put(ByteWriter& out, const TensorType& type) {
  out.Put(type.dtype);
  out.PutList(type.shape);
  out.Put<uint8_t>(type.quant != nullptr);
  if (!type.quant) return;
  out.PutList(type.quant->scales);
  out.PutList(type.quant->zero_points);
  out.Put<int32_t>(type.quant->axis);
}

void Put(ByteWriter& out, const Call& call) {
  out.PutText(Def(call.op).name);
  Put(out, call.attrs);
  Put(out, call.output);
  for (const TensorType& type : call.inputs) Put(out, type);
}

void Put(ByteWriter& out, const Graph& graph, WrittenConstants& written) {
  // Only the origin names in use are written, so that a partition's bytes do not depend on the rest of its model.
  const Values order = graph.Order();
  std::vector<int> renumbered(graph.origin_names ? graph.origin_names->size() : 0, -1), used;
  for (Value node : order) {
    for (int origin : node->origins) {
      if (renumbered.at(origin) >= 0) continue;
      renumbered[origin] = static_cast<int>(used.size());
      used.push_back(origin);
    }
  }
  out.Put<uint64_t>(used.size());
  for (int origin : used) out.PutText((*graph.origin_names)[origin]);

  std::vector<uint32_t> places(graph.size());
  const auto put_values = [&](const Values& values) {
    std::vector<uint32_t> list;
    for (Value value : values) list.push_back(places[value->id]);
    out.PutList(list);
  };
  size_t weights = 0;
  for (Value node : order) weights += node.is_constant() && !written.as_digests ? node.type().bytes() : 0;
  out.bytes.reserve(out.bytes.size() + weights + weights / 16 + 512 * order.size());
  out.Put<uint64_t>(order.size());
  for (uint32_t place = 0; Value node : order) {
    places[node->id] = place++;
    out.PutText(Def(node.op()).name);
    Put(out, node.attrs());
    Put(out, node.type());
    put_values(node->inputs);
    Origins origins = node->origins;
    for (int& origin : origins) origin = renumbered[origin];
    out.PutList(origins);
    if (node.is_constant()) PutConstant(out, *node->constant, written);
  }
  put_values(graph.outputs);
}

TensorType GetType(ByteReader& in) {
  TensorType type;
  type.dtype = in.Get<DType>();
  type.shape = in.GetList<int64_t, Ints>();
  if (in.Get<uint8_t>()) {
    type.quant = std::make_shared<Quant>(Quant{in.GetList<float>(), in.GetList<int32_t>(), in.Get<int32_t>()});
  }
  try {
    Verify(type);
  } catch (const Error& error) {
    throw InvalidBinary(error.what());
  }
  return type;
}

std::unique_ptr<Graph> GetGraph(ByteReader& in, ReadConstants& read) {
  auto graph = std::make_unique<Graph>();
  auto names = std::make_shared<std::vector<std::string>>();
  for (size_t left = in.GetCount(); left > 0; --left) names->push_back(in.GetText());
  graph->origin_names = names;
  Values nodes;
  try {
    for (size_t left = in.GetCount(); left > 0; --left) nodes.push_back(GetNode(in, *graph, nodes, read));
  } catch (const Error& error) {
    throw InvalidBinary(error.what());
  }
  graph->outputs = GetValues(in, nodes);
  return graph;
}

}  // namespace hb
