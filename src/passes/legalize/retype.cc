#include "passes/legalize/retype.h"

#include "base/error.h"
#include "ir/op_table.h"
#include "ir/ops.h"

namespace hb {
namespace {

bool IsInteger(DType dtype) { return !IsFloat(dtype) && dtype != DType::kBool; }

Value ConvertConstant(Value constant, DType dtype, Op user) {
  const double lowest = Lowest(dtype), highest = Highest(dtype);
  // The factor that makes a mask must stay finite, since zero times infinity is NaN.
  if (dtype == DType::kFloat16 && user == Op::kMul && ScalarOf(constant).value_or(0) < -0x1p24) {
    return Cast(Max(constant, lowest), dtype);
  }
  if (!IsInteger(dtype) || (Lowest(constant.dtype()) >= lowest && Highest(constant.dtype()) <= highest)) {
    return Cast(constant, dtype);
  }
  std::vector<double> values = ReadDoubles(constant);
  for (double& value : values) {
    if ((value < lowest || value > highest) && user != Op::kMin && user != Op::kMax) {
      Refuse(RefusalKind::kValueOutOfRange, "the {} constant {} does not fit the backend's {}",
             NameOf(constant.dtype()), value, NameOf(dtype));
    }
    value = std::clamp(value, lowest, highest);
  }
  return Tensor(constant.graph(), {dtype, constant.shape()}, values);
}

bool CanOverflow(Value node) {
  switch (node.op()) {
    case Op::kCast:
      return Lowest(node.input(0).dtype()) < Lowest(node.dtype()) ||
             Highest(node.input(0).dtype()) > Highest(node.dtype());
    case Op::kScatterNd:
    case Op::kScatterElements:
      return Contains({kReduceByAdd, kReduceByMul}, node.attrs().Int(AttrKey::kReduction));
    case Op::kAbs:
    case Op::kDiv:
      return IsSigned(node.dtype());
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kNeg:
    case Op::kPow:
    case Op::kShiftLeft:
    case Op::kReduceSum:
    case Op::kReduceProd:
    case Op::kCumSum:
    case Op::kMatMul:
      return true;
    default:
      return false;
  }
}

// `x` wrapped into the range of the integer type `narrow`, as an overflow in that type would wrap it.
Value Wrap(Value x, DType narrow) {
  const double period = Highest(narrow) - Lowest(narrow) + 1;
  Value rest = Binary(Op::kFmod, x, period);
  return Select(Less(rest, Lowest(narrow)), rest + period, Select(Greater(rest, Highest(narrow)), rest - period, rest));
}

void RetypeNodes(Graph& graph, const std::function<DType(DType)>& substitute, bool keep_inputs) {
  const auto wanted = [&](Value value) { return value.quant() ? value.dtype() : substitute(value.dtype()); };
  Transform(graph, [&](Value node, Values inputs) {
    const DType dtype = wanted(node);
    if (node.is_constant() || (dtype == node.dtype() && node.is(Op::kInput))) return node;
    if (node.is(Op::kInput)) return keep_inputs ? Cast(node, dtype) : Reinterpret(node, {dtype, node.shape()});
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_packed = node.is(Op::kBlockMatMul) && i == 1;
      if (node.input(i).is_constant() && !is_packed && wanted(inputs[i]) != inputs[i].dtype()) {
        inputs[i] = ConvertConstant(inputs[i], wanted(inputs[i]), node.op());
      }
    }
    if (inputs == node->inputs && dtype == node.dtype()) return node;
    Value result;
    if (node.is(Op::kCast)) {
      const bool rounds = node.dtype() == DType::kFloat16 && node.input(0).dtype() != DType::kBool;
      result = Cast(rounds ? Cast(inputs[0], DType::kFloat16) : inputs[0], dtype);
    } else {
      result = node.is(Op::kDequantize) ? Dequantize(inputs[0], dtype) : CloneWith(node, std::move(inputs));
    }
    const bool widened = IsInteger(dtype) && SizeOf(dtype) > SizeOf(node.dtype());
    return widened && CanOverflow(node) ? Wrap(result, node.dtype()) : result;
  });
}

}  // namespace

void Retype(Graph& graph, const std::function<DType(DType)>& substitute) { RetypeNodes(graph, substitute, false); }

void RetypeInside(Graph& graph, const std::function<DType(DType)>& substitute) {
  const Values before = graph.outputs;
  RetypeNodes(graph, substitute, true);
  for (size_t i = 0; i < before.size(); ++i) graph.outputs[i] = Cast(graph.outputs[i], before[i].dtype());
}

}  // namespace hb
