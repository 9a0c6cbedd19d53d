#include "onnx/import.h"

#include <fmt/ranges.h>

#include <unordered_map>

namespace hb::onnx {
namespace {

void CheckOperatorAndTypes(const Model& model, const Node& node) {
  if (!node.importer) {
    if (const auto why = WhyLeftOut(QualifiedName(node))) throw Unsupported(why->text, why->kind);
    Refuse(RefusalKind::kNoImporter, "we have no importer for {} at opset {}", QualifiedName(node), node.version);
  }
  for (const std::vector<int>* ids : {&node.inputs, &node.outputs, &node.captures}) {
    for (int id : *ids) {
      if (id >= 0 && !model.values[id].foreign_type.empty()) {
        Refuse(RefusalKind::kForeignType, "the type {} is not supported", model.values[id].foreign_type);
      }
    }
  }
}

}  // namespace

Value Scope::Find(int id) {
  const ValueInfo& info = model.values[id];
  if (!values_[id] && info.constant) values_[id] = graph.Const(*StaticType(info), info.constant);
  return values_[id];
}

void Scope::ImportNode(const Node& node, const Decoding* decoding) {
  CheckOperatorAndTypes(model, node);
  if (graph.size() > kMaxGraphSize) Refuse("the graph grows beyond the limit of {} primitives", kMaxGraphSize);
  Import op(*this, node, decoding);
  if (node.importer->check) node.importer->check(op);
  const Values results = std::visit([&](auto function) { return Values{function(op)}; }, node.importer->function);
  op.ExpectAllRead();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!op.Wants(i)) continue;
    if (i >= results.size() || !results[i])
      Refuse(RefusalKind::kUnsupportedFeature, "its output {} is not supported", i);
    if (const auto declared = op.OutputInfo(i).dtype; declared && declared != results[i].dtype()) {
      Refuse("its output {} is declared as {} but computed as {}", i, NameOf(*declared), NameOf(results[i].dtype()));
    }
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (op.Wants(i)) Bind(node.outputs[i], results[i], &node);
  }
}

void Scope::ImportAll() {
  graph.origin_names = model.node_names;
  for (int index = 0; const Node& node : model.main.nodes) {
    graph.current_origins.assign(1, index++);
    try {
      ImportNode(node);
    } catch (const Unsupported& refusal) {
      Refuse(refusal.kind, "node '{}' ({}): {}", node.name, node.op, refusal.what());
    } catch (const InvalidArgument& error) {
      Fail<InvalidArgument>("node '{}' ({}): {}", node.name, node.op, error.what());
    }
  }
  for (int id : model.main.outputs) graph.outputs.push_back(Find(id));
}

void CheckImportable(const Model& model, const Node& node) {
  CheckOperatorAndTypes(model, node);
  if (!node.importer->check) return;
  Graph graph;
  Scope scope(model, graph, Dialect::kQnn);
  Import op(scope, node);
  node.importer->check(op);
}

Value PlainIntegers(Value value) {
  if (!value.quant()) return value;
  if (value.is_constant() || value.is(Op::kInput)) return Reinterpret(value, {value.dtype(), value.shape()});
  const Quant& quant = *value.quant();
  const TensorType type(DType::kFloat32,
                        quant.per_axis() ? With(Shape(value.rank(), 1), quant.axis, value.dim(quant.axis)) : Shape{});
  Value scale = hb::Tensor(value.graph(), type, {quant.scales.begin(), quant.scales.end()});
  Value zero = hb::Tensor(value.graph(), type, {quant.zero_points.begin(), quant.zero_points.end()});
  return Cast(Round(Dequantize(value) / scale) + zero, value.dtype());
}

Value AsConstant(Value value) {
  if (value.is_constant()) return value;
  // Only a Dequantize keeps constants from folding as they are made. Exporters put few operators after one, so a
  // shallow search is enough.
  const auto fold = [](const auto& self, Value node, int depth) -> Value {
    if (node.is_constant()) return node;
    if (node->inputs.empty() || depth == 0) return {};
    Values inputs;
    for (Value input : node->inputs) {
      if (!inputs.emplace_back(self(self, input, depth - 1))) return {};
    }
    return Fold(CloneWith(node, std::move(inputs)));
  };
  return fold(fold, value, 8);
}

Value Import::RawInput(size_t i) const {
  Value value = HasInput(i) ? scope_.Find(node_.inputs[i]) : Value();
  if (!value) Refuse("its input {} is missing", i);
  return value;
}

Values Import::Inputs(size_t first) const {
  Values values;
  for (size_t i = first; i < input_count(); ++i) values.push_back(Input(i));
  return values;
}

std::optional<Import> Import::Producer(size_t i, std::string_view op) const {
  const Node* producer = HasInput(i) ? scope_.ProducerOf(node_.inputs[i]) : nullptr;
  if (!producer || QualifiedName(*producer) != op) return std::nullopt;
  return Import(scope_, *producer);
}

Value Import::Constant(size_t i) const {
  Value constant = AsConstant(Input(i));
  if (!constant)
    Refuse(RefusalKind::kDataDependentInput,
           "its input {} must follow from constants and shapes, but depends on the data", i);
  return constant;
}

int64_t Import::ConstantInt(size_t i) const {
  if (RawInput(i).count() != 1) Refuse("its input {} must have one element", i);
  return ConstantInts(i)[0];
}

double Import::ConstantReal(size_t i) const {
  if (RawInput(i).count() != 1) Refuse("its input {} must have one element", i);
  return ConstantReals(i)[0];
}

Value Import::Append(size_t i, Value added) const {
  const Value cache = Input(i);
  return decoding_ ? decoding_->append(node_.inputs[i], cache, added) : Concat({cache, added}, 2);
}

bool Import::Has(std::string_view name) const {
  return std::any_of(node_.attributes.begin(), node_.attributes.end(),
                     [&](const Attribute& attribute) { return attribute.name == name; });
}

const Attribute* Import::Find(std::string_view name) {
  for (size_t i = 0; i < std::min<size_t>(node_.attributes.size(), 64); ++i) {
    if (node_.attributes[i].name != name) continue;
    read_ |= uint64_t{1} << i;
    return &node_.attributes[i];
  }
  return nullptr;
}

Value Import::Tensor(std::string_view name) {
  auto tensor = Get<TensorAttribute>(name, {});
  return graph().Const(std::move(tensor.type), std::move(tensor.bytes));
}

int Import::Choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string text = Text(name, std::string(*choices.begin()));
  const auto* found = std::find(choices.begin(), choices.end(), text);
  if (found == choices.end())
    Refuse("{}={} is not one of {}", name, text, fmt::join(choices.begin(), choices.end(), ", "));
  return static_cast<int>(found - choices.begin());
}

Values Import::RunBody(std::string_view name, const Values& arguments) {
  const auto body = Get<std::shared_ptr<Body>>(name, {});
  if (arguments.size() != body->inputs.size()) Refuse("its {} takes {} inputs", name, body->inputs.size());
  for (size_t i = 0; i < arguments.size(); ++i) scope_.Bind(body->inputs[i], arguments[i]);
  for (const Node& node : body->nodes) {
    try {
      scope_.ImportNode(node);
    } catch (const Unsupported& refusal) {
      Refuse(refusal.kind, "a {} in its {}: {}", node.op, name, refusal.what());
    }
  }
  Values results;
  for (int id : body->outputs) {
    if (!scope_.Find(id)) Refuse("its {} returns a value that we cannot read", name);
    results.push_back(PlainIntegers(scope_.Find(id)));
  }
  return results;
}

bool Import::BodyPassesOn(std::string_view name, size_t input, size_t output) {
  const auto body = Get<std::shared_ptr<Body>>(name, {});
  if (input >= body->inputs.size() || output >= body->outputs.size()) return false;
  int id = body->outputs[output];
  for (auto node = body->nodes.rbegin(); node != body->nodes.rend(); ++node) {
    if (node->op == "Identity" && node->inputs.size() == 1 && node->outputs == std::vector{id}) id = node->inputs[0];
  }
  return id == body->inputs[input];
}

const ValueInfo& Import::BodyInputInfo(std::string_view name, size_t i) {
  const auto body = Get<std::shared_ptr<Body>>(name, {});
  if (i >= body->inputs.size()) Refuse("its {} takes only {} inputs", name, body->inputs.size());
  return scope_.model.values[body->inputs[i]];
}

void Import::ExpectAllRead() const {
  for (size_t i = 0; i < node_.attributes.size(); ++i) {
    if (i >= 64 || !(read_ >> i & 1))
      Refuse(RefusalKind::kUnsupportedFeature, "its attribute {} is not supported", node_.attributes[i].name);
  }
}

std::string QualifiedName(const Node& node) {
  return node.domain.empty() || node.domain == "ai.onnx" ? node.op : node.domain + "." + node.op;
}

const Importer* FindImporter(const Node& node) {
  static const auto by_name = [] {
    std::unordered_multimap<std::string_view, const Importer*> map;
    for (const Importer& row : Importers()) map.emplace(row.name, &row);
    return map;
  }();
  const Importer* best = nullptr;
  for (auto [row, end] = by_name.equal_range(QualifiedName(node)); row != end; ++row) {
    const int first = row->second->first_opset;
    if (first <= node.version && (!best || first > best->first_opset)) best = row->second;
  }
  return best;
}

}  // namespace hb::onnx
