#include "qnn/codec/blocks.h"

#include "ir/ops.h"

namespace hb::qnn {

bool FitsBlockForm(Value node, BlockForm form) {
  if (!node.is(Op::kBlockMatMul) || node.input(0).dim(-1) % node.attrs().Int(AttrKey::kBlockSize) != 0 ||
      !std::all_of(node->inputs.begin() + 1, node->inputs.end(), [](Value input) { return input.is_constant(); })) {
    return false;
  }
  if (form == BlockForm::kHtp) {
    return node.rank() == 4 && node.dtype() == DType::kFloat16 && node.input(0).dim(-1) * node.dim(-1) <= UINT32_MAX;
  }
  if (node.rank() != 2 || node.input(4) || node.attrs().Int(AttrKey::kBits) != 4 ||
      node.input(1).count() > UINT32_MAX) {
    return false;
  }
  const std::vector<double> zeros = ReadDoubles(node.input(3));
  return std::all_of(zeros.begin(), zeros.end(), [](double zero) { return zero == 8; });
}

EncodedBlockMatMul::EncodedBlockMatMul(Value node, BlockForm form, std::string name,
                                       const std::function<abi::Tensor(Value)>& describe,
                                       const std::function<void(abi::Tensor&)>& declare)
    : name_(std::move(name)),
      weights_name_(name_ + "_weights"),
      inputs_{describe(node.input(0))},
      output_(describe(node)) {
  if (form == BlockForm::kHtp) {
    EncodeForHtp(node, declare != nullptr);
  } else {
    EncodeForAdreno(node, declare != nullptr);
  }
  abi::Tensor& weights = inputs_[1];
  weights.name = weights_name_.c_str();
  weights.role = abi::Role::kStatic;
  weights.rank = dims_.size();
  weights.dims = dims_.data();
  weights.encoding.defined = 1;
  if (declare) {
    weights.data = bytes_.data();
    weights.size = bytes_.size();
    declare(weights);
    for (abi::Param& param : params_) declare(param.tensor);
  }
  if (node.input(4)) inputs_[2] = describe(node.input(4));
  config.name = name_.c_str();
  config.package = abi::kStandardPackage;
  config.param_count = params_.size();
  config.params = params_.data();
  config.input_count = node.input(4) ? 3 : 2;
  config.inputs = inputs_;
  config.output_count = 1;
  config.outputs = &output_;
}

void EncodedBlockMatMul::EncodeForAdreno(Value node, bool has_data) {
  config.type = "FullyConnected";
  dims_ = {static_cast<uint32_t>(node.dim(1)), static_cast<uint32_t>(node.input(0).dim(1))};
  block_ = {1, static_cast<uint32_t>(node.attrs().Int(AttrKey::kBlockSize))};
  for (const double scale : ReadDoubles(node.input(2))) pairs_.push_back({static_cast<float>(scale), 0});
  inputs_[1].type = abi::DataType::kFixed4;
  inputs_[1].encoding.kind = abi::Encoding::kPerBlock;
  inputs_[1].encoding.per_block = {block_.data(), pairs_.data()};
  if (!has_data) return;
  const Blob stored = node.input(1)->constant->Read();
  // Our nibbles are unsigned with a zero point of 8, and QNN's are signed. Subtracting 8 flips a nibble's top bit.
  for (const uint8_t byte : stored.as<uint8_t>()) bytes_.push_back(byte ^ 0x88);
}

void EncodedBlockMatMul::EncodeForHtp(Value node, bool has_data) {
  const auto depth = static_cast<uint32_t>(node.input(0).dim(-1)), columns = static_cast<uint32_t>(node.dim(-1));
  const auto given_bits = static_cast<uint32_t>(node.attrs().Int(AttrKey::kBits));
  // Our numbers are unsigned, and QNN's are signed.
  const int middle = 1 << (given_bits - 1);
  // With MatMul, this encoding crashes the compiler.
  config.type = "Conv2d";
  dims_ = {1, 1, depth, columns};
  block_ = {1, 1, static_cast<uint32_t>(node.attrs().Int(AttrKey::kBlockSize)), 1};
  AddListParam("stride", {2}, {1, 1});
  AddListParam("pad_amount", {2, 2}, {0, 0, 0, 0});
  float_pairs_.assign(node.input(2).count(), {1, 0});
  inputs_[1].type = abi::DataType::kFixed8;
  inputs_[1].encoding.kind = abi::Encoding::kFloatPerBlock;
  inputs_[1].encoding.float_per_block = {std::max(given_bits, 4U), block_.data(), float_pairs_.data()};
  if (!has_data) return;

  const std::vector<double> scales = ReadDoubles(node.input(2)), zeros = ReadDoubles(node.input(3));
  for (size_t i = 0; i < scales.size(); ++i) {
    float_pairs_[i] = {static_cast<float>(scales[i]), static_cast<float>(middle - zeros[i])};
  }
  const Blob stored = node.input(1)->constant->Read();
  const uint8_t* packed = stored.as<uint8_t>().data();
  const size_t column_bytes = stored.size / columns;
  const unsigned mask = (1U << given_bits) - 1;
  bytes_.resize(size_t{depth} * columns);
  // The weights are transposed, a band of columns at a time so that the band stays in the processor's cache.
  constexpr size_t kBand = 64;
  for (size_t first = 0; first < columns; first += kBand) {
    const size_t last = std::min<size_t>(columns, first + kBand);
    for (size_t k = 0, bit = 0; k < depth; ++k, bit += given_bits) {
      for (size_t n = first; n < last; ++n) {
        bytes_[k * columns + n] = static_cast<uint8_t>((packed[n * column_bytes + bit / 8] >> bit % 8 & mask) - middle);
      }
    }
  }
}

void EncodedBlockMatMul::AddListParam(const char* name, std::vector<uint32_t> dims, std::vector<uint32_t> values) {
  List& list = lists_.emplace_back(List{name_ + "_" + name, std::move(dims), std::move(values)});
  abi::Param& param = params_.emplace_back();
  param.kind = abi::Param::kTensor;
  param.name = name;
  param.tensor.name = list.name.c_str();
  param.tensor.role = abi::Role::kStatic;
  param.tensor.type = abi::DataType::kUInt32;
  param.tensor.rank = list.dims.size();
  param.tensor.dims = list.dims.data();
  param.tensor.data = list.values.data();
  param.tensor.size = list.values.size() * sizeof(uint32_t);
}

}  // namespace hb::qnn
