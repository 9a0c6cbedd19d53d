// Running a prepared graph on our CPU backend one node at a time, so that every tensor can be looked at or changed.
#pragma once

#include "device/target.h"
#include "runtime/run_args.h"

namespace hb {

// A tensor between two nodes. float16 is held as float32, as our CPU backend computes it.
struct StepTensor {
  TensorType type;
  Blob bytes;
};

// Either may be null, and may replace the tensor's bytes.
struct StepHooks {
  // For each operand but a layer's weights, before the node runs. A change holds for that node alone.
  std::function<void(Value node, size_t operand, StepTensor& tensor)> read;
  // For each input and each result, and in the first run for each float constant.
  std::function<void(Value node, StepTensor& tensor)> wrote;
};

// The first run frees each layer's weights after it, which keeps memory low. Later runs keep them, for speed.
class Stepper {
 public:
  // `order` is the graph's, and both must outlive this object. `name` is for messages.
  Stepper(const Graph& graph, const Values& order, std::string name, const abi::ThreadPool* pool);
  ~Stepper();

  // Throws InvalidArgument, which names the node, for an index out of range or the like.
  HeldOutputs Run(std::span<const InputTensor> inputs, const StepHooks& hooks);

 private:
  struct Step;
  std::unique_ptr<Step> Compile(Value node, const StepHooks& hooks);
  StepTensor RunNode(Value node, const StepHooks& hooks);
  const StepTensor& TensorOf(Value value, const StepHooks& hooks);

  const Graph& graph_;
  const Values& order_;
  const std::string name_;
  const abi::ThreadPool* pool_;
  bool has_run_ = false;
  // By node id.
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<StepTensor> tensors_;
  std::vector<int> uses_;
  std::vector<bool> was_shown_;
};

// A copy of the tensor in which each element is replaced by what `change` makes of it.
StepTensor Changed(const StepTensor& tensor, const std::function<void(std::span<double> elements)>& change);

}  // namespace hb
