// The operator table, which has a row for each primitive: its QNN name and parameters, its traits, its shape rule, its
// reference kernel and its decomposition.
#pragma once

#include <span>
#include <string_view>

#include "ir/graph.h"

namespace hb {

// How an attribute is encoded as a QNN parameter.
enum class ParamEncoding : uint8_t {
  kNone,  // not sent, because it follows from the output tensor
  kUInt32,
  kInt32,
  kBool,
  kFloat,
  kAsInput,     // a number in the input's type, quantized if the input is
  kList,        // uint32 [n]
  kPairs,       // uint32 [n, 2]
  kIntTriples,  // int32 [n, 3]
};

// One attribute of a primitive.
struct Param {
  AttrKey key;
  ParamEncoding encoding;
  double fallback = 0;  // what QNN assumes when the parameter is left out
};

enum OpTrait : unsigned {
  kElementwise = 1,
  kCommutative = 2,
  kMovesValues = 4,   // every output value is a value of input 0, so any per-tensor quantization passes through
  kDeclaresType = 8,  // the output's element type is given, not inferred
  kOwnPackage = 16,   // QNN has no such operator, so only our backends take it
};

using ShapeRule = TensorType (*)(const Values& inputs, const Attrs& attrs);
using ReferenceKernel = void (*)(const Call& call, std::span<const void* const> inputs, void* output);

struct OpDef {
  Op op;
  std::string_view name;  // QNN's
  int min_inputs, max_inputs;
  unsigned traits;
  ShapeRule infer;
  ReferenceKernel reference;  // null where `expand` is the definition
  std::vector<Param> params;
  // The same float computation in simpler primitives, for a backend that lacks this one. May be null.
  Value (*expand)(Value node) = nullptr;
};

const OpDef& Def(Op op);
// The row with this QNN name; null if there is none.
const OpDef* FindOp(std::string_view name);
inline bool Has(Op op, OpTrait trait) { return (Def(op).traits & trait) != 0; }
// QNN's name for the parameter.
std::string_view NameOf(AttrKey key);

}  // namespace hb
