// A BlockMatMul as Qualcomm's GPU backend takes it: FullyConnected on signed 4-bit weights with a block encoding.
#pragma once

#include <functional>

#include "ir/graph.h"
#include "qnn/abi/types.h"

namespace hb::qnn {

// Whether the node is a BlockMatMul of a matrix by constant, symmetric 4-bit blocks, with no bias.
bool FitsBlockEncoding(Value node);

// The op config for a node that FitsBlockEncoding, with everything that the config points to except the arrays of
// `input` and `output`.
class EncodedBlockMatMul {
 public:
  // `declare` is called with the weights' tensor, and may give it an id. Without `declare` the weights have no data,
  // which is enough for validation.
  EncodedBlockMatMul(Value node, std::string name, const abi::Tensor& input, const abi::Tensor& output,
                     const std::function<void(abi::Tensor&)>& declare = nullptr);
  EncodedBlockMatMul(const EncodedBlockMatMul&) = delete;
  EncodedBlockMatMul& operator=(const EncodedBlockMatMul&) = delete;

  abi::OpConfig config;

 private:
  std::string name_, weights_name_;
  uint32_t dims_[2], block_[2];
  std::vector<abi::ScaleOffset> pairs_;
  std::vector<uint8_t> bytes_;
  abi::Tensor inputs_[2], output_;
};

}  // namespace hb::qnn
