// Converting between the IR's tensor types and QNN's descriptions of tensors.
#pragma once

#include <string>

#include "ir/type.h"
#include "qnn/abi/types.h"

namespace hb::qnn {

abi::DataType EncodeDataType(const Element& element);
// Fixed-point types give their storage type. Throws Unsupported for a type that the IR lacks.
DType DecodeDataType(abi::DataType type);
TensorType DecodeType(const abi::Tensor& tensor);

// A QNN tensor description, with the name and the arrays that it points to. The caller sets its data.
class OwnedTensor {
 public:
  OwnedTensor(std::string name, abi::Role role, const TensorType& type, uint32_t id = 0);
  OwnedTensor(const OwnedTensor&) = delete;
  OwnedTensor& operator=(const OwnedTensor&) = delete;

  abi::Tensor tensor;

 private:
  std::string name_;
  SmallVector<uint32_t, 6> dims_;
  std::vector<abi::ScaleOffset> pairs_;
};

}  // namespace hb::qnn
