// Our own copy of an ONNX graph. A graph is imported again for each new shape, long after ONNX Runtime has dropped its
// copy.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "ir/constant.h"
#include "ir/type.h"

namespace hb::onnx {

struct Dim {
  int64_t size = -1;  // -1 if unknown
  std::string name;
};

// What the model declares about one value.
struct ValueInfo {
  std::string name;
  std::optional<DType> dtype;            // none if it is unknown or foreign
  std::string foreign_type;              // a type that the IR lacks: "string", "sequence", "bfloat16"...
  int bits = 0;                          // 4 or 2 for ONNX's packed integers, which we hold as one int8 or uint8 each
  std::optional<std::vector<Dim>> dims;  // none if the rank is unknown
  ConstantPtr constant;                  // null unless it is a constant initializer
};

struct TensorAttribute {
  TensorType type;
  ConstantPtr bytes;
};

struct Body;
struct Attribute {
  std::string name;
  // monostate stands for a kind that we cannot read.
  std::variant<std::monostate, int64_t, float, std::string, Ints, std::vector<float>, std::vector<std::string>,
               TensorAttribute, std::shared_ptr<Body>>
      value;
};

struct Importer;

// Inputs, outputs and captures are indices into Model::values; -1 is an optional one that was left out.
struct Node {
  std::string name, op, domain;
  int version = 0;  // the opset that last changed the operator
  std::vector<int> inputs, outputs;
  std::vector<int> captures;           // the outer values that its bodies read
  std::vector<Attribute> attributes;   // ONNX Runtime fills in the schema's defaults
  const Importer* importer = nullptr;  // null if we have none
};

// The main graph, or a subgraph of an If, Loop or Scan. Its nodes are in topological order.
struct Body {
  std::vector<Node> nodes;
  std::vector<int> inputs, outputs;
};

struct Model {
  std::vector<ValueInfo> values;  // of the main body and of all those inside it
  Body main;
  std::shared_ptr<const std::vector<std::string>> node_names;  // of the main body, for Graph::origin_names
  // DigestOf this model, or of the one that it was cut from, where a cache needs it; else zero.
  Digest digest = {};
};

// The size of all its constant initializers.
uint64_t WeightBytes(const Model& model);
// Sets `node_names` from the nodes of the main body.
void NameNodes(Model& model);

// Translates a number of ONNX's TensorProto.DataType. Only dtype, foreign_type and bits are filled in.
ValueInfo ElementInfo(int64_t onnx_type);
// The reverse of ElementInfo; 0 if ONNX has no such type.
int OnnxTypeOf(DType dtype, int bits = 0);
// Null unless the element type and every dimension are known.
std::optional<TensorType> StaticType(const ValueInfo& info);

}  // namespace hb::onnx
