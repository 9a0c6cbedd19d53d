#include "qnn/codec/encode.h"

#include "ir/elements.h"
#include "ir/op_table.h"

namespace hb::qnn {
namespace {

template <class Lane>
abi::Scalar ScalarAs(DType dtype, Lane value) {
  abi::Scalar scalar{EncodeDataType({dtype}), 0};
  StoreElement(dtype, &scalar.bits, 0, value);
  return scalar;
}

// Encodes a number as a parameter for an input of `type`. If that is quantized, the number is sent as a level.
abi::Scalar ScalarLike(double real, const TensorType& type) {
  if (IsFloat(type.dtype)) return ScalarAs(DType::kFloat32, real);
  if (!type.quant) return ScalarAs(SizeOf(type.dtype) == 8 ? type.dtype : DType::kInt32, real);
  return ScalarAs(DType::kInt32, NearestLevel(type, real));
}

bool IsDepthwise(Value node) {
  const int64_t groups = node.attrs().Int(AttrKey::kGroup);
  return node.is(Op::kConv) && groups > 1 && groups == node.input(0).dim(3) && groups == node.dim(3);
}

}  // namespace

EncodedOp::EncodedOp(Value node, std::string name, std::span<const abi::Tensor> inputs, const abi::Tensor& output,
                     const std::function<void(abi::Tensor&)>& declare)
    : name_(std::move(name)), inputs_(inputs.begin(), inputs.end()), outputs_{output} {
  const OpDef& def = Def(node.op());
  const Attrs& attrs = node.attrs();
  config.type = IsDepthwise(node) ? "DepthWiseConv2d" : def.name.data();
  for (const auto& [key, encoding, fallback] : def.params) {
    if (encoding == ParamEncoding::kNone || (key == AttrKey::kGroup && IsDepthwise(node))) continue;
    if (key == AttrKey::kPadValue && attrs.Int(AttrKey::kScheme) != kPadConstant) continue;
    abi::Param& param = params_.emplace_back();
    param.name = NameOf(key).data();
    if (encoding >= ParamEncoding::kList) {
      abi::Tensor& list =
          AddList(attrs.List(key), encoding == ParamEncoding::kIntTriples ? DType::kInt32 : DType::kUInt32,
                  encoding == ParamEncoding::kList    ? 1
                  : encoding == ParamEncoding::kPairs ? 2
                                                      : 3);
      declare(list);
      param.kind = abi::Param::kTensor;
      param.tensor = list;
    } else if (encoding == ParamEncoding::kAsInput) {
      param.scalar = ScalarLike(attrs.Real(key), node.input(0).type());
    } else if (encoding == ParamEncoding::kFloat) {
      param.scalar = ScalarAs(DType::kFloat32, attrs.Real(key));
    } else {
      const DType dtype = encoding == ParamEncoding::kBool    ? DType::kBool
                          : encoding == ParamEncoding::kInt32 ? DType::kInt32
                                                              : DType::kUInt32;
      param.scalar = ScalarAs(dtype, attrs.Int(key));
    }
  }
  if (node.is(Op::kSoftplus) && node.quant()) {
    // HTP has a quantized softplus only as operation 7 of ElementWiseNeuron.
    config.type = "ElementWiseNeuron";
    abi::Param& operation = params_.emplace_back();
    operation.name = "operation";
    operation.scalar = ScalarAs(DType::kUInt32, int64_t{7});
  }
  if (node.is(Op::kTopK) || node.is(Op::kTopKIndices)) {
    // QNN's TopK gives both the values and the indices, but a node has one result, so the other goes unused.
    const Element other = node.is(Op::kTopK) ? Element{DType::kInt32} : node.input(0).type().element();
    abi::Tensor& unused = AddTensor(abi::Role::kInternal, {other, node.shape()});
    declare(unused);
    outputs_.insert(node.is(Op::kTopK) ? outputs_.end() : outputs_.begin(), unused);
    config.type = Def(Op::kTopK).name.data();
  }
  config.name = name_.c_str();
  config.package = def.traits & kOwnPackage ? abi::kOwnPackage : abi::kStandardPackage;
  config.param_count = params_.size();
  config.params = params_.data();
  config.input_count = inputs_.size();
  config.inputs = inputs_.data();
  config.output_count = outputs_.size();
  config.outputs = outputs_.data();
}

abi::Tensor& EncodedOp::AddTensor(abi::Role role, const TensorType& type) {
  return tensors_.emplace_back(name_ + "_" + std::to_string(tensors_.size()), role, type).tensor;
}

abi::Tensor& EncodedOp::AddList(const Ints& values, DType dtype, int64_t columns) {
  const int64_t count = std::ssize(values);
  abi::Tensor& tensor =
      AddTensor(abi::Role::kStatic, {dtype, columns == 1 ? Shape{count} : Shape{count / columns, columns}});
  tensor.data = lists_.emplace_back(values.begin(), values.end()).data();
  tensor.size = count * sizeof(uint32_t);
  return tensor;
}

}  // namespace hb::qnn
