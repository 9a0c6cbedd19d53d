// The intermediate representation (IR): a graph of primitives with static shapes, in which each node has one result.
// Importers build it, passes rewrite it, and backends compile it. ops.h has the functions that make nodes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/constant.h"
#include "ir/op.h"
#include "ir/shape.h"

namespace hb {

class Graph;
struct Node;

// A handle to a node, and so to its one result. It may be null, and is valid as long as its graph.
class Value {
 public:
  Value() = default;
  explicit Value(Node* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  Node* operator->() const { return node_; }
  bool operator==(const Value&) const = default;

  Graph& graph() const;
  Op op() const;
  bool is(Op op) const { return node_ && this->op() == op; }
  bool is_constant() const { return is(Op::kConstant); }
  const Attrs& attrs() const;
  // The node's operand at `index`; null if that is an optional one and is absent.
  Value input(size_t index) const;
  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const QuantPtr& quant() const { return type().quant; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  int64_t count() const { return type().count(); }
  // A negative axis counts from the end.
  int64_t dim(int axis) const { return shape()[NormalizeAxis(axis, rank())]; }

 private:
  Node* node_ = nullptr;
};
using Values = SmallVector<Value, 3>;
// The ONNX nodes whose work a node does, as indices into Graph::origin_names. Messages and profiles name them.
using Origins = SmallVector<int, 4>;

struct Node {
  Graph* graph;
  int id;  // its index in the graph, below Graph::size
  Op op;
  Values inputs;
  Attrs attrs;
  TensorType type;
  ConstantPtr constant;  // null unless `op` is kConstant
  Origins origins;
  int uses = 0;  // by live nodes and outputs. Set by Graph::Order and kept up by ApplyRewrites.
};

// Asks importers for the same nodes at every size, so that two imports can be matched. A node that changes nothing is
// kept, and a loop over an axis is unrolled to the same number of rounds.
struct FixedForm {
  Ints rounds;  // of each such loop, in the order of importing; the first import fills them in
  size_t loops = 0;
};

// Owns the nodes, in single-assignment form. Nodes are only ever added; those that no output needs are dead, and are
// skipped.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // A node that reads the graph's input `index`. Several nodes may read one input, each with its own quantization. An
  // input with no elements becomes a constant.
  Value Input(int index, TensorType type);
  Value Const(TensorType type, ConstantPtr bytes);
  // Adds a node without inferring its type or folding it. Most code should call Make, in ops.h.
  Value Add(Op op, Values inputs, Attrs attrs, TensorType type);

  // The live nodes, or those that `roots` need, each after its inputs. It also recounts their Node::uses.
  Values Order() const { return Order(outputs); }
  Values Order(const Values& roots) const;
  // The live input nodes, by index.
  Values Inputs() const;
  // The number of nodes, dead ones included.
  size_t size() const { return size_; }
  Value at(size_t id) { return Value(&blocks_[id / kBlockSize][id % kBlockSize]); }
  // The name of the value's first origin, or of its operator if it has no origin.
  std::string NameOf(Value value) const;

  Values outputs;
  std::shared_ptr<const std::vector<std::string>> origin_names;
  Origins current_origins;  // given to each new node
  std::optional<FixedForm> fixed_form;

 private:
  static constexpr size_t kBlockSize = 64;
  std::vector<std::vector<Node>> blocks_;  // none grows beyond its first capacity, so nodes never move
  size_t size_ = 0;
};

// Replaces each live node, in order, by what `convert` makes of it and of its converted inputs. Types may change.
void Transform(Graph& graph, const std::function<Value(Value node, Values inputs)>& convert);
// A copy of the live nodes that shares the constants.
std::unique_ptr<Graph> Clone(const Graph& graph);

// The node's operator, attributes and types, detached from its graph.
Call CallOf(Value node);
// "Conv(float32[1,8,8,4], ...) -> float32[1,8,8,4]"
std::string Signature(Value node);
// A listing of the graph, with a line for each live node.
std::string ToString(const Graph& graph);

// Whether any node passes `test`. Dead nodes count too, so this suits a quick check of whether a pass has anything to
// do: finding the live nodes would cost as much as that saves.
bool AnyNode(Graph& graph, auto test) {
  for (size_t id = 0; id < graph.size(); ++id) {
    if (test(graph.at(id))) return true;
  }
  return false;
}

inline Graph& Value::graph() const { return *node_->graph; }
inline Op Value::op() const { return node_->op; }
inline const Attrs& Value::attrs() const { return node_->attrs; }
inline const TensorType& Value::type() const { return node_->type; }
inline Value Value::input(size_t index) const { return index < node_->inputs.size() ? node_->inputs[index] : Value(); }

}  // namespace hb
