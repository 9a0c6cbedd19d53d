// Turning ONNX nodes into the IR's primitives. Each operator has an importer, a function that reads its node through an
// Import and builds the outputs. The importers are in operators/.
#pragma once

#include "base/error.h"
#include "ir/dialect.h"
#include "ir/ops.h"
#include "onnx/decoding.h"
#include "onnx/model.h"

namespace hb::onnx {

// Unrolled loops can make a graph far larger than its model. Past this many nodes it is refused.
inline constexpr size_t kMaxGraphSize = 4'000'000;

// The state of importing one model into one graph: the IR value that each ONNX value has become. An `id` is an index
// into Model::values.
class Scope {
 public:
  Scope(const Model& source, Graph& target, Dialect primitives)
      : model(source),
        graph(target),
        dialect(primitives),
        values_(source.values.size()),
        producers_(source.values.size()) {}

  void Bind(int id, Value value, const Node* producer = nullptr) {
    values_[id] = value;
    producers_[id] = producer;
  }
  // The node that was imported to make the value; null if there is none.
  const Node* ProducerOf(int id) const { return producers_[id]; }
  // The value for `id`; null if it is neither bound nor an initializer.
  Value Find(int id);
  // Imports the node and binds its outputs. Throws Unsupported with the reason, or InvalidArgument if the operands
  // cannot be right. With `decoding`, it is a part of a decoder.
  void ImportNode(const Node& node, const Decoding* decoding = nullptr);
  // Imports the whole main body, whose inputs must be bound, and sets the graph's outputs. Errors name the node.
  void ImportAll();

  const Model& model;
  Graph& graph;
  const Dialect dialect;

 private:
  Values values_;
  std::vector<const Node*> producers_;
};

// Throws Unsupported for what rules a node out whatever its shapes: its operator, its form, or a foreign element type.
void CheckImportable(const Model& model, const Node& node);

// The levels of a quantized value, as a tensor of plain integers. Any other value is returned as it is.
Value PlainIntegers(Value value);
// Folds `value` to a constant, even through a Dequantize. Null if it depends on an input of the graph.
Value AsConstant(Value value);

// One node, as its importer sees it. Accessors refuse with a precise reason, so importers need few checks of their
// own, and an attribute that the importer never read refuses the node.
class Import {
 public:
  Import(Scope& scope, const Node& node, const Decoding* decoding = nullptr)
      : scope_(scope), node_(node), decoding_(decoding) {}

  Graph& graph() const { return scope_.graph; }
  Dialect dialect() const { return scope_.dialect; }
  std::string_view op() const { return node_.op; }
  int version() const { return node_.version; }
  size_t input_count() const { return node_.inputs.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  bool HasInput(size_t i) const { return i < input_count() && node_.inputs[i] >= 0; }
  // Whether the node has output `i`. Optional outputs may be left out.
  bool Wants(size_t i) const { return i < output_count() && node_.outputs[i] >= 0; }
  const ValueInfo& InputInfo(size_t i) const { return scope_.model.values[node_.inputs.at(i)]; }
  const ValueInfo& OutputInfo(size_t i) const { return scope_.model.values[node_.outputs.at(i)]; }

  // ONNX sees the result of a QuantizeLinear as plain integers, but in the IR it keeps its quantization. Input returns
  // the plain integers. Stored returns the value as it is, for DequantizeLinear and for operators that only move
  // values.
  Value Input(size_t i) const { return PlainIntegers(RawInput(i)); }
  Value RawInput(size_t i) const;
  // As Input, but null if the input is left out.
  Value Optional(size_t i) const { return HasInput(i) ? Input(i) : Value(); }
  Values Inputs(size_t first = 0) const;
  // The node that made input `i`, if it is the operator `op`. It shows what a folded constant was made from.
  std::optional<Import> Producer(size_t i, std::string_view op) const;
  // These refuse the node unless the input follows from constants and shapes.
  Value Constant(size_t i) const;
  Ints ConstantInts(size_t i) const { return ReadInts(Constant(i)); }
  std::vector<double> ConstantReals(size_t i) const { return ReadDoubles(Constant(i)); }
  // The same, for an input that must have one element.
  int64_t ConstantInt(size_t i) const;
  double ConstantReal(size_t i) const;

  // Null unless the node is imported as a part of a decoder.
  const Decoding* decoding() const { return decoding_; }
  // What the node should use for a value that follows from positions.
  Value FromHost(Decoding::Role role, Value value) const {
    return decoding_ ? decoding_->from_host(role, value) : value;
  }
  // The cache at input `i`, with `added` after its rows.
  Value Append(size_t i, Value added) const;

  // The accessors for attributes. Without a fallback, an attribute is required. Has does not count as reading one.
  bool Has(std::string_view name) const;
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = {}) { return Get(name, fallback); }
  bool Flag(std::string_view name, bool fallback = false) { return Int(name, fallback) != 0; }
  double Real(std::string_view name, std::optional<float> fallback = {}) { return Get(name, fallback); }
  std::string Text(std::string_view name, const std::optional<std::string>& fallback = {}) {
    return Get(name, fallback);
  }
  Ints List(std::string_view name, const std::optional<Ints>& fallback = {}) { return Get(name, fallback); }
  std::vector<float> Reals(std::string_view name) { return Get<std::vector<float>>(name, std::vector<float>()); }
  std::vector<std::string> Texts(std::string_view name) {
    return Get<std::vector<std::string>>(name, std::vector<std::string>());
  }
  Value Tensor(std::string_view name);
  // The index of a text attribute's value among `choices`. The first choice is the default.
  int Choice(std::string_view name, std::initializer_list<std::string_view> choices);
  // Marks an attribute as read. Use it for one that cannot change this node's result.
  void Ignore(std::string_view name) { Find(name); }
  // Imports a graph attribute on `arguments`, and returns its outputs. It may be called again.
  Values RunBody(std::string_view name, const Values& arguments);
  // Whether a graph attribute's `output` is its own `input`, unchanged.
  bool BodyPassesOn(std::string_view name, size_t input, size_t output);
  // How a graph attribute declares one of its inputs.
  const ValueInfo& BodyInputInfo(std::string_view name, size_t i);

  // Refuses the node if it has an attribute that the importer never read.
  void ExpectAllRead() const;

 private:
  const Attribute* Find(std::string_view name);

  template <class T>
  T Get(std::string_view name, const std::optional<T>& fallback) {
    const Attribute* attribute = Find(name);
    if (!attribute && fallback) return *fallback;
    const T* value = attribute ? std::get_if<T>(&attribute->value) : nullptr;
    if (!value) Refuse("its attribute {} is missing or has a type that we cannot read", name);
    return *value;
  }

  Scope& scope_;
  const Node& node_;
  const Decoding* decoding_;
  uint64_t read_ = 0;  // a bit for each attribute
};

// A row of the table of ONNX operators.
struct Importer {
  // "Relu", or "com.microsoft.Gelu". Of several rows for one operator, the latest that the node's opset reaches
  // applies.
  std::string_view name;
  int first_opset;
  // Returns one value for each output, in its declared element type. Outputs that are not wanted may be null or left
  // off.
  std::variant<Value (*)(Import&), Values (*)(Import&)> function;
  // The inputs whose values must follow from constants and shapes alone. Nodes whose shapes are unknown while
  // partitioning are judged by this list.
  std::vector<int> fixed_inputs = {};
  // For the docs: what else is refused.
  std::string_view limits = {};
  // Refuses the forms of the operator that are unsupported at any shape, from attributes and declared types alone.
  // Partitioning cannot call `function` on a node that the placeholder sizes do not fit, and a refusal that came only
  // once the real shapes were known would fail every run.
  void (*check)(Import&) = nullptr;
};

// All the rows, which operators/table.cc gathers from the families.
const std::vector<Importer>& Importers();
// Why an operator that we know and have no importer for stays with ONNX Runtime; null for an unknown one.
std::optional<Refusal> WhyLeftOut(std::string_view name);

// Whether the main body has a node that quantizes or dequantizes.
bool HasQuantization(const Model& model);
// The row for the node's operator and opset; null if there is none.
const Importer* FindImporter(const Node& node);
// The operator's name as Importer::name writes it, with its domain unless that is the standard one.
std::string QualifiedName(const Node& node);

}  // namespace hb::onnx
