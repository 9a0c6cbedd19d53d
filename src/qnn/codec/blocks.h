// A BlockMatMul as Qualcomm's GPU backend takes it: FullyConnected on signed 4-bit weights with a block encoding.
#pragma once

#include <functional>

#include "ir/graph.h"
#include "qnn/abi/types.h"

namespace hb::qnn {

// Whether the node is a product of a matrix with constant, symmetric 4-bit blocks, and has no bias.
bool FitsBlockEncoding(Value node);

class EncodedBlockProduct {
 public:
  // `declare` sees the weights, and may give them an id. Without it they have no data, which validation allows.
  EncodedBlockProduct(Value node, std::string name, const abi::Tensor& input, const abi::Tensor& output,
                      const std::function<void(abi::Tensor&)>& declare = nullptr);
  EncodedBlockProduct(const EncodedBlockProduct&) = delete;
  EncodedBlockProduct& operator=(const EncodedBlockProduct&) = delete;

  abi::OpConfig config;

 private:
  std::string name_, weights_name_;
  uint32_t dims_[2], block_[2];
  std::vector<abi::ScaleOffset> pairs_;
  std::vector<uint8_t> bytes_;
  abi::Tensor inputs_[2], output_;
};

}  // namespace hb::qnn
