#include "backends/common/qnn_graph.h"

#include "ir/serialize.h"
#include "qnn/codec/decode.h"
#include "qnn/codec/tensor.h"

namespace hb::backend {
namespace {

ConstantPtr Borrow(const abi::LentWeights& lent, size_t size) {
  return Constant::Lazy({lent.key[0], lent.key[1]}, size, [&lent, size](const std::vector<Blob>&) {
    void* loan = nullptr;
    const auto* data = static_cast<const std::byte*>(lent.acquire(lent.self, &loan));
    if (!data) Fail("the client could not supply a weight of {} bytes", size);
    return Blob{{data, [loan, release = lent.release](const std::byte*) { release(loan); }}, size};
  });
}

// The inputs of an operator, without the optional ones at the end that the client marked as absent.
std::span<const abi::Tensor> PresentInputs(const abi::OpConfig& config) {
  if (config.version != 1 || !config.type) Fail<InvalidArgument>("a malformed op config");
  uint32_t count = config.input_count;
  while (count > 0 && config.inputs[count - 1].role == abi::Role::kAbsent) --count;
  return {config.inputs, count};
}

}  // namespace

QnnGraph::QnnGraph(Engine& engine, std::string name)
    : engine_(engine),
      name_(std::move(name)),
      graph_(std::make_unique<Graph>()),
      node_names_(std::make_shared<std::vector<std::string>>()) {
  graph_->origin_names = node_names_;
}

QnnGraph::QnnGraph(Engine& engine, ByteReader& in, ReadConstants& constants) : engine_(engine), name_(in.GetText()) {
  for (std::vector<TensorPort>* ports : {&inputs_, &outputs_}) {
    for (size_t left = in.GetCount(); left > 0; --left) ports->push_back({in.Get<uint32_t>(), GetType(in)});
  }
  graph_ = GetGraph(in, constants);
  bool fits = graph_->outputs.size() == outputs_.size();
  for (size_t i = 0; fits && i < outputs_.size(); ++i) fits = graph_->outputs[i].type() == outputs_[i].type;
  for (Value input : graph_->Inputs()) {
    const auto index = static_cast<size_t>(input.attrs().Int(AttrKey::kIndex));
    fits = fits && index < inputs_.size() && inputs_[index].type == input.type();
  }
  if (!fits) Fail<InvalidBinary>("the graph {} does not fit its inputs and outputs", name_);
  plan_ = engine_.Compile(*graph_);
  graph_ = nullptr;
}

void QnnGraph::ExpectOpen() const {
  if (plan_) Fail<InvalidArgument>("the graph {} is finalized already", name_);
}

void QnnGraph::AddTensor(abi::Tensor& tensor) {
  ExpectOpen();
  TensorType type = qnn::DecodeType(tensor);
  const auto id = static_cast<uint32_t>(values_.size() + 1);
  Value value;
  if (tensor.role == abi::Role::kInput) {
    value = graph_->Input(static_cast<int>(inputs_.size()), type);
    inputs_.push_back({id, std::move(type)});
  } else if (tensor.role == abi::Role::kOutput) {
    outputs_.push_back({id, std::move(type)});
  } else if (tensor.role == abi::Role::kStatic && tensor.memory == abi::Memory::kLent) {
    value = graph_->Const(type, Borrow(*static_cast<const abi::LentWeights*>(tensor.data), type.bytes()));
    has_lent_weights_ = true;
  } else if (tensor.role == abi::Role::kStatic) {
    if (tensor.memory != abi::Memory::kPointer || (tensor.size > 0 && !tensor.data)) Refuse("a constant has no data");
    value = graph_->Const(std::move(type), Constant::Of(CopyBlob(tensor.data, tensor.size)));
  } else if (tensor.role != abi::Role::kInternal && tensor.role != abi::Role::kAbsent) {
    Refuse("tensor type {} is not supported", static_cast<uint32_t>(tensor.role));
  }
  values_.push_back(value);
  tensor.id = id;
}

Value QnnGraph::ValueOf(const abi::Tensor& tensor) {
  if (tensor.id == 0 || tensor.id > values_.size() || !values_[tensor.id - 1]) {
    Fail<InvalidArgument>("the tensor {} is used before it is produced", tensor.name ? tensor.name : "");
  }
  return values_[tensor.id - 1];
}

void QnnGraph::AddNode(const abi::OpConfig& config) {
  ExpectOpen();
  Values inputs;
  for (const abi::Tensor& tensor : PresentInputs(config)) inputs.push_back(ValueOf(tensor));
  graph_->current_origins = {static_cast<int>(node_names_->size())};
  node_names_->emplace_back(config.name ? config.name : "");
  const Values results = qnn::Decode(config, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    const uint32_t id = config.outputs[i].id;
    if (id == 0 || id > values_.size() || values_[id - 1]) Fail<InvalidArgument>("{} has a bad output", config.type);
    values_[id - 1] = results[i];
  }
}

void QnnGraph::Finalize() {
  if (plan_) return;
  graph_->outputs.clear();
  for (const TensorPort& port : outputs_) {
    Value value = values_[port.id - 1];
    if (!value || value.type() != port.type) Fail<InvalidArgument>("no node produces output tensor {}", port.id);
    graph_->outputs.push_back(value);
  }
  plan_ = has_lent_weights_ ? engine_.Compile(*graph_) : engine_.Compile(*Clone(*graph_));
  values_ = {};
  if (has_lent_weights_) graph_ = nullptr;
}

template <class Pointer>
std::vector<Pointer> QnnGraph::Bind(const std::vector<TensorPort>& ports, std::span<const abi::Tensor> tensors) {
  if (ports.size() != tensors.size()) Fail<InvalidArgument>("{} tensors for {} ports", tensors.size(), ports.size());
  std::vector<Pointer> pointers(ports.size());
  for (const abi::Tensor& tensor : tensors) {
    const auto port = std::lower_bound(ports.begin(), ports.end(), tensor.id,
                                       [](const TensorPort& candidate, uint32_t id) { return candidate.id < id; });
    // A QNN tensor's size has only 32 bits, so only the low bits of our size can be compared with it.
    if (port == ports.end() || port->id != tensor.id || pointers[port - ports.begin()] || !tensor.data ||
        tensor.memory != abi::Memory::kPointer || tensor.size != static_cast<uint32_t>(port->type.bytes())) {
      Fail<InvalidArgument>("tensor {} is unknown, or its buffer does not fit", tensor.id);
    }
    pointers[port - ports.begin()] = tensor.data;
  }
  return pointers;
}

void QnnGraph::Execute(std::span<const abi::Tensor> inputs, std::span<const abi::Tensor> outputs,
                       const abi::ThreadPool* pool, std::vector<StepTime>* times) const {
  if (!plan_) Fail<InvalidArgument>("the graph {} is not finalized", name_);
  plan_->Run({Bind<const void*>(inputs_, inputs), Bind<void*>(outputs_, outputs), pool, times});
}

void QnnGraph::Save(ByteWriter& out, WrittenConstants& constants) const {
  if (!plan_ || !graph_) Fail("the graph {} cannot be saved: it is not finalized, or its weights are gone", name_);
  out.PutText(name_);
  for (const std::vector<TensorPort>* ports : {&inputs_, &outputs_}) {
    out.Put<uint64_t>(ports->size());
    for (const TensorPort& port : *ports) {
      out.Put(port.id);
      Put(out, port.type);
    }
  }
  Put(out, *graph_, constants);
}

void ValidateOp(const Engine& engine, const abi::OpConfig& config) {
  Graph graph;
  Values inputs;
  for (const abi::Tensor& tensor : PresentInputs(config)) {
    inputs.push_back(graph.Input(static_cast<int>(inputs.size()), qnn::DecodeType(tensor)));
  }
  for (Value node : graph.Order(qnn::Decode(config, inputs))) {
    if (!node->inputs.empty()) engine.Validate(node);
  }
}

}  // namespace hb::backend
