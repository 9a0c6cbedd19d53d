// An ONNX graph that we own, so that it can be imported again after ONNX Runtime has dropped its copy.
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

struct ValueInfo {
  std::string name;
  std::optional<DType> dtype;  // none if it is unknown or foreign
  std::string foreign_type;    // a type that the IR lacks: "string", "sequence", "bfloat16"...
  int bits = 0;                // 4 or 2 for ONNX's packed integers, which we hold as one int8 or uint8 each
  std::optional<std::vector<Dim>> dims;
  ConstantPtr constant;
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

// Values are indices into Model::values; -1 is an optional one that was left out.
struct Node {
  std::string name, op, domain;
  int version = 0;  // the opset that last changed the operator
  std::vector<int> inputs, outputs;
  std::vector<int> captures;           // the outer values that its bodies read
  std::vector<Attribute> attributes;   // ONNX Runtime fills in the schema's defaults
  const Importer* importer = nullptr;  // null if we have none
};

// Nodes are in topological order.
struct Body {
  std::vector<Node> nodes;
  std::vector<int> inputs, outputs;
};

struct Model {
  std::vector<ValueInfo> values;  // of the main body and of all those inside it
  Body main;
  std::shared_ptr<const std::vector<std::string>> node_names;  // of the main body, for Graph::origin_names
};

// For ONNX's TensorProto.DataType. Fills in dtype, foreign_type and bits.
ValueInfo ElementInfo(int64_t onnx_type);
int OnnxTypeOf(DType dtype, int bits = 0);
// Null unless the element type and every dimension are known.
std::optional<TensorType> StaticType(const ValueInfo& info);

}  // namespace hb::onnx
