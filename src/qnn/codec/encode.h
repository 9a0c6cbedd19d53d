// Turning IR nodes into QNN op configs, for a backend to validate or to add to a graph.
#pragma once

#include <list>
#include <span>

#include "ir/graph.h"
#include "qnn/codec/tensor.h"

namespace hb::qnn {

// A node as a QNN op config, with everything that the config points to except the tensors that were passed in.
class EncodedOp {
 public:
  // `declare` is called with each tensor that only this operator uses, such as a list parameter, and may give it an id.
  // `name` must be unique.
  EncodedOp(Value node, std::string name, std::span<const abi::Tensor> inputs, const abi::Tensor& output,
            const std::function<void(abi::Tensor&)>& declare);
  EncodedOp(const EncodedOp&) = delete;
  EncodedOp& operator=(const EncodedOp&) = delete;

  abi::OpConfig config;

 private:
  abi::Tensor& AddTensor(abi::Role role, const TensorType& type);
  abi::Tensor& AddList(const Ints& values, DType dtype, int64_t columns);

  std::string name_;
  SmallVector<abi::Tensor, 3> inputs_;
  SmallVector<abi::Tensor, 1> outputs_;
  SmallVector<abi::Param, 4> params_;
  std::list<OwnedTensor> tensors_;
  std::list<std::vector<uint32_t>> lists_;
};

}  // namespace hb::qnn
