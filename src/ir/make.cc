// The part of ops.h that creates nodes and constants, and folds nodes whose inputs are constants.
#include <cmath>

#include "base/bytes.h"
#include "ir/elements.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "ir/reference.h"
#include "ir/serialize.h"

namespace hb {
namespace {

// Up to this size a constant is evaluated at once, which is cheaper than recording a generator for it.
constexpr int64_t kEagerElements = 64;

Blob EvaluateBlobs(const Call& call, const std::vector<Blob>& operands) {
  SmallVector<const void*, 4> pointers;
  for (const Blob& operand : operands) pointers.push_back(operand.data());
  auto result = Allocate(call.output.bytes());
  Evaluate(call, pointers, result.get());
  return {std::move(result), call.output.bytes()};
}

ConstantPtr FoldBytes(Op op, const Values& inputs, const Attrs& attrs, const TensorType& type) {
  if (op == Op::kReshape && inputs[0].dtype() == type.dtype && !type.quant == !inputs[0].quant() &&
      (!type.quant || (type.quant->scales == inputs[0].quant()->scales &&
                       type.quant->zero_points == inputs[0].quant()->zero_points))) {
    return inputs[0]->constant;
  }
  Call call{op, attrs, {}, type};
  call.inputs.reserve(inputs.size());
  bool eager = type.count() <= kEagerElements;
  for (Value input : inputs) {
    call.inputs.push_back(input.type());
    eager = eager && input->constant->ready() && input.count() <= kEagerElements;
  }
  if (eager) {
    std::vector<Blob> operands;
    operands.reserve(inputs.size());
    for (Value input : inputs) operands.push_back(input->constant->Read());
    return Constant::Of(EvaluateBlobs(call, operands));
  }
  ByteWriter identity;
  Put(identity, call);
  std::vector<ConstantPtr> sources;
  for (Value input : inputs) identity.Put(sources.emplace_back(input->constant)->key());
  auto generator = [call = std::move(call)](const std::vector<Blob>& operands) {
    return EvaluateBlobs(call, operands);
  };
  return Constant::Lazy(Hash(identity.bytes), type.bytes(), std::move(generator), std::move(sources));
}

bool AllConstant(const Values& values) {
  return std::all_of(values.begin(), values.end(), [](Value value) { return value.is_constant(); });
}

// Backends cannot be given an empty operand. This returns the result if it can be had without the operator, and null
// otherwise. For a Concat, it also removes the empty operands from `inputs`.
Value WithEmptyOperand(Op op, Values& inputs, const TensorType& type) {
  const auto empty = [](Value value) { return value.count() == 0; };
  if (inputs.size() < 2 || std::none_of(inputs.begin(), inputs.end(), empty)) return {};
  if (op == Op::kScatterElements || op == Op::kScatterNd) return inputs[0];
  if (op == Op::kGatherNd && !empty(inputs[0])) return BroadcastTo(inputs[0], type.shape);
  if (op == Op::kMatMul || op == Op::kConv || op == Op::kTransposeConv) {
    return inputs.size() > 2 ? BroadcastTo(inputs[2], type.shape) : Full(inputs[0].graph(), type, 0);
  }
  if (op != Op::kConcat) Fail<ShapeMismatch>("{} reads from an empty tensor", Def(op).name);
  EraseIf(inputs, empty);
  return inputs.size() == 1 && inputs[0].type() == type ? inputs[0] : Value();
}

template <class List>
Value Store(Graph& graph, TensorType type, const List& values) {
  const size_t size = values.size() * SizeOf(type.dtype);
  auto bytes = Allocate(size);
  StoreElements(type.dtype, bytes.get(), 0, 1, values.size(), values.data());
  return graph.Const(std::move(type), Constant::Of({std::move(bytes), size}));
}

template <class List>
List Load(Value constant) {
  List values(constant.count());
  LoadElements(constant.dtype(), constant->constant->Read().data(), 0, 1, values.size(), values.data());
  return values;
}

}  // namespace

Value Make(Op op, Values inputs, Attrs attrs, const std::optional<Element>& declared) {
  const OpDef& def = Def(op);
  if (!def.infer || inputs.size() < def.min_inputs || inputs.size() > def.max_inputs ||
      std::find(inputs.begin(), inputs.end(), Value()) != inputs.end()) {
    Fail<InvalidArgument>("{} cannot take these {} inputs", def.name, inputs.size());
  }
  Graph& graph = inputs[0].graph();
  TensorType type = def.infer(inputs, attrs);
  if (declared) static_cast<Element&>(type) = *declared;
  Verify(type);
  if (type.count() == 0) return graph.Const(std::move(type), Constant::Of({}));
  if (Value result = WithEmptyOperand(op, inputs, type)) return result;
  if (op != Op::kDequantize && def.reference && AllConstant(inputs)) {
    ConstantPtr bytes = FoldBytes(op, inputs, attrs, type);
    return graph.Const(std::move(type), std::move(bytes));
  }
  Value node = graph.Add(op, std::move(inputs), std::move(attrs), std::move(type));
  return op == Op::kDequantize || !AllConstant(node->inputs) ? node : Fold(node);
}

Value MakeChecked(Op op, Values inputs, Attrs attrs, const TensorType& type) {
  const bool declared = Has(op, kDeclaresType) || type.quant;
  const bool quantized_input = std::any_of(inputs.begin(), inputs.end(), [](Value in) { return !!in.quant(); });
  if (!declared && quantized_input && Has(op, kMovesValues)) {
    Fail<InvalidArgument>("{} cannot drop a quantisation", Def(op).name);
  }
  Value node = Make(op, std::move(inputs), std::move(attrs), declared ? std::optional(type.element()) : std::nullopt);
  if (node.type() != type) {
    Fail<ShapeMismatch>("the result of {} is {}, not {}", Def(op).name, ToString(node.type()), ToString(type));
  }
  return node;
}

Value CloneWith(Value node, Values inputs) { return CloneWith(node, std::move(inputs), node.attrs()); }

Value CloneWith(Value node, Values inputs, Attrs attrs) {
  const bool passes_through = Has(node.op(), kMovesValues) && node.type().element() == node.input(0).type().element();
  const bool declared = Has(node.op(), kDeclaresType) || (node.quant() && !node.quant()->per_axis() && !passes_through);
  return Make(node.op(), std::move(inputs), std::move(attrs),
              declared ? std::optional(node.type().element()) : std::nullopt);
}

Value Fold(Value node) {
  if (node.is_constant()) return node;
  if (!Def(node.op()).infer || !AllConstant(node->inputs)) return {};
  if (Def(node.op()).reference) {
    return node.graph().Const(node.type(), FoldBytes(node.op(), node->inputs, node.attrs(), node.type()));
  }
  Values reals = node->inputs;
  for (Value& input : reals) input = input.quant() ? Fold(Dequantize(input)) : input;
  const TensorType real_type = node.quant() ? TensorType(DType::kFloat32, node.shape()) : node.type();
  Value result = Def(node.op()).expand(node.graph().Add(node.op(), std::move(reals), node.attrs(), real_type));
  return node.quant() ? Quantize(result, node.type()) : result;
}

Value Tensor(Graph& graph, TensorType type, const std::vector<double>& values) {
  return Store(graph, std::move(type), values);
}

Value IntTensor(Graph& graph, const Shape& shape, const Ints& values, DType dtype) {
  return Store(graph, {dtype, shape}, values);
}

Value Full(Graph& graph, const TensorType& type, double value) {
  return BroadcastTo(Tensor(graph, {type.element(), {}}, {value}), type.shape);
}

Value Scalar(Value like, double value) { return Tensor(like.graph(), {like.dtype(), {}}, {value}); }

Value Arange(Graph& graph, int64_t count) {
  Verify({DType::kInt32, {count}});
  return IntTensor(graph, {count}, Iota(0, count));
}

Value Reinterpret(Value value, const TensorType& type) {
  if (value.is_constant()) return value.graph().Const(type, value->constant);
  return value.graph().Input(static_cast<int>(value.attrs().Int(AttrKey::kIndex)), type);
}

std::vector<double> ReadDoubles(Value constant) { return Load<std::vector<double>>(constant); }
Ints ReadInts(Value constant) { return Load<Ints>(constant); }

std::optional<double> ScalarOf(Value value) {
  if (value.is(Op::kDequantize)) value = value.input(0);
  if (!value.is_constant() || value.count() != 1) return std::nullopt;
  const auto stored = LoadElement<double>(value.dtype(), value->constant->Read().data(), 0);
  return value.quant() ? static_cast<float>(stored - value.quant()->zero_point()) * value.quant()->scale() : stored;
}

}  // namespace hb
