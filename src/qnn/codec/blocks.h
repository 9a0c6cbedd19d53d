// A BlockMatMul as Qualcomm's backends take it: a standard operator whose weights have a block encoding.
#pragma once

#include <functional>
#include <list>

#include "ir/graph.h"
#include "qnn/abi/types.h"

namespace hb::qnn {

// Each backend takes one form alone. HTP accepts Adreno's too, and computes nonsense with it.
enum class BlockForm : uint8_t {
  kAdreno,  // FullyConnected on a matrix, with symmetric 4-bit weights, two to a byte, and no bias
  kHtp,     // Conv2d on an fp16 image, with one weight to a byte, and a float offset for each block
};

// Whether the node is a BlockMatMul with constant weights in whole blocks, which the form can express.
bool FitsBlockForm(Value node, BlockForm form);

// The op config for a node that FitsBlockForm, with everything that the config points to except the arrays of the
// tensors that were passed in.
class EncodedBlockMatMul {
 public:
  // `describe` gives the tensor of the node, of its input or of its bias. `declare` is called with the weights' tensor,
  // and may give it an id. Without `declare` the weights have no data, which is enough for validation.
  EncodedBlockMatMul(Value node, BlockForm form, std::string name, const std::function<abi::Tensor(Value)>& describe,
                     const std::function<void(abi::Tensor&)>& declare = nullptr);
  EncodedBlockMatMul(const EncodedBlockMatMul&) = delete;
  EncodedBlockMatMul& operator=(const EncodedBlockMatMul&) = delete;

  abi::OpConfig config;

 private:
  void EncodeForAdreno(Value node, bool has_data);
  void EncodeForHtp(Value node, bool has_data);
  void AddListParam(const char* name, std::vector<uint32_t> dims, std::vector<uint32_t> values);

  struct List {
    std::string name;
    std::vector<uint32_t> dims, values;
  };
  std::string name_, weights_name_;
  std::vector<uint32_t> dims_, block_;
  std::vector<abi::ScaleOffset> pairs_;
  std::vector<abi::FloatScaleOffset> float_pairs_;
  std::vector<uint8_t> bytes_;
  std::list<List> lists_;
  std::vector<abi::Param> params_;
  abi::Tensor inputs_[3], output_;
};

}  // namespace hb::qnn
