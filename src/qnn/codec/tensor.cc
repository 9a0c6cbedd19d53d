#include "qnn/codec/tensor.h"

#include "base/error.h"

namespace hb::qnn {
namespace {

using abi::DataType;

struct QnnTypeRow {
  DType dtype;
  DataType plain, fixed;
};

constexpr QnnTypeRow kTypes[] = {
    {DType::kFloat32, DataType::kFloat32, DataType::kFloat32},
    {DType::kFloat16, DataType::kFloat16, DataType::kFloat16},
    {DType::kFloat64, DataType::kFloat64, DataType::kFloat64},
    {DType::kInt8, DataType::kInt8, DataType::kFixed8},
    {DType::kInt16, DataType::kInt16, DataType::kFixed16},
    {DType::kInt32, DataType::kInt32, DataType::kFixed32},
    {DType::kInt64, DataType::kInt64, DataType::kInt64},
    {DType::kUInt8, DataType::kUInt8, DataType::kUFixed8},
    {DType::kUInt16, DataType::kUInt16, DataType::kUFixed16},
    {DType::kUInt32, DataType::kUInt32, DataType::kUFixed32},
    {DType::kUInt64, DataType::kUInt64, DataType::kUInt64},
    {DType::kBool, DataType::kBool, DataType::kBool},
};

QuantPtr DecodeQuant(const abi::Encoding& encoding) {
  Quant quant;
  const auto add = [&](abi::ScaleOffset pair) {
    quant.scales.push_back(pair.scale);
    quant.zero_points.push_back(-pair.offset);
  };
  switch (encoding.kind) {
    case abi::Encoding::kPerTensor:
      add(encoding.per_tensor);
      break;
    case abi::Encoding::kNarrowPerTensor:
      add(encoding.narrow_per_tensor.pair);
      break;
    case abi::Encoding::kPerAxis:
      quant.axis = encoding.per_axis.axis;
      for (uint32_t i = 0; i < encoding.per_axis.count; ++i) add(encoding.per_axis.pairs[i]);
      break;
    case abi::Encoding::kNarrowPerAxis: {
      const abi::Encoding::NarrowPerAxis& narrow = encoding.narrow_per_axis;
      quant.axis = narrow.axis;
      for (uint32_t i = 0; i < narrow.count; ++i) add({narrow.scales[i], narrow.offsets ? narrow.offsets[i] : 0});
      break;
    }
    default:
      Refuse("quantisation encoding {} is not supported", static_cast<uint32_t>(encoding.kind));
  }
  return std::make_shared<Quant>(std::move(quant));
}

}  // namespace

DataType EncodeDataType(const Element& element) {
  const QnnTypeRow& row = kTypes[static_cast<int>(element.dtype)];
  return element.quant ? row.fixed : row.plain;
}

DType DecodeDataType(DataType type) {
  for (const QnnTypeRow& row : kTypes) {
    if (row.plain == type || row.fixed == type) return row.dtype;
  }
  Refuse("QNN data type {:#x} is not supported", static_cast<uint32_t>(type));
}

TensorType DecodeType(const abi::Tensor& tensor) {
  if (tensor.format != 0) Refuse("only dense tensors are supported");
  TensorType type(DecodeDataType(tensor.type), Shape(tensor.dims, tensor.dims + tensor.rank));
  if (EncodeDataType(type) != tensor.type) type.quant = DecodeQuant(tensor.encoding);
  Verify(type);
  return type;
}

OwnedTensor::OwnedTensor(std::string name, abi::Role role, const TensorType& type, uint32_t id)
    : name_(std::move(name)), dims_(type.shape.begin(), type.shape.end()) {
  tensor.id = id;
  tensor.name = name_.c_str();
  tensor.role = role;
  tensor.type = EncodeDataType(type);
  tensor.rank = type.rank();
  tensor.dims = dims_.data();
  if (!type.quant) return;
  for (size_t i = 0; i < type.quant->scales.size(); ++i) {
    pairs_.push_back({type.quant->scales[i], -type.quant->zero_points[i]});
  }
  tensor.encoding.defined = 1;
  if (type.quant->per_axis()) {
    tensor.encoding.kind = abi::Encoding::kPerAxis;
    tensor.encoding.per_axis = {type.quant->axis, static_cast<uint32_t>(pairs_.size()), pairs_.data()};
  } else {
    tensor.encoding.kind = abi::Encoding::kPerTensor;
    tensor.encoding.per_tensor = pairs_[0];
  }
}

}  // namespace hb::qnn
