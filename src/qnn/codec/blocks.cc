#include "qnn/codec/blocks.h"

#include "ir/ops.h"

namespace hb::qnn {

bool FitsBlockEncoding(Value node) {
  if (!node.is(Op::kBlockMatMul) || node.rank() != 2 || node.input(4) || node.attrs().Int(AttrKey::kBits) != 4 ||
      node.input(0).dim(1) % node.attrs().Int(AttrKey::kBlockSize) != 0 || node.input(1).count() > UINT32_MAX ||
      !std::all_of(node->inputs.begin() + 1, node->inputs.end(), [](Value input) { return input.is_constant(); })) {
    return false;
  }
  const std::vector<double> zeros = ReadDoubles(node.input(3));
  return std::all_of(zeros.begin(), zeros.end(), [](double zero) { return zero == 8; });
}

EncodedBlockMatMul::EncodedBlockMatMul(Value node, std::string name, const abi::Tensor& input,
                                       const abi::Tensor& output, const std::function<void(abi::Tensor&)>& declare)
    : name_(std::move(name)),
      weights_name_(name_ + "_weights"),
      dims_{static_cast<uint32_t>(node.dim(1)), static_cast<uint32_t>(node.input(0).dim(1))},
      block_{1, static_cast<uint32_t>(node.attrs().Int(AttrKey::kBlockSize))},
      inputs_{input},
      output_(output) {
  for (const double scale : ReadDoubles(node.input(2))) pairs_.push_back({static_cast<float>(scale), 0});
  abi::Tensor& weights = inputs_[1];
  weights.name = weights_name_.c_str();
  weights.role = abi::Role::kStatic;
  weights.type = abi::DataType::kFixed4;
  weights.rank = 2;
  weights.dims = dims_;
  weights.encoding.defined = 1;
  weights.encoding.kind = abi::Encoding::kPerBlock;
  weights.encoding.per_block = {block_, pairs_.data()};
  if (declare) {
    const Blob stored = node.input(1)->constant->Read();
    // Our nibbles are unsigned with a zero point of 8, and QNN's are signed. Subtracting 8 flips a nibble's top bit.
    for (const uint8_t byte : stored.as<uint8_t>()) bytes_.push_back(byte ^ 0x88);
    weights.data = bytes_.data();
    weights.size = bytes_.size();
    declare(weights);
  }
  config.name = name_.c_str();
  config.package = abi::kStandardPackage;
  config.type = "FullyConnected";
  config.input_count = 2;
  config.inputs = inputs_;
  config.output_count = 1;
  config.outputs = &output_;
}

}  // namespace hb::qnn
