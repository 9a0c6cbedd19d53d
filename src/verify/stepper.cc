#include "verify/stepper.h"

#include <cstring>
#include <deque>

#include "base/cancel.h"
#include "base/fork.h"
#include "ir/elements.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "qnn/client/status.h"
#include "qnn/codec/tensor.h"

namespace hb {
namespace {

TensorType HeldType(TensorType type) {
  if (type.dtype == DType::kFloat16) type.dtype = DType::kFloat32;
  return type;
}

StepTensor Held(const TensorType& type, Blob bytes) {
  const TensorType held = HeldType(type);
  if (held.dtype == type.dtype) return {held, std::move(bytes)};
  auto wide = Allocate(held.bytes());
  CastElements(type.dtype, bytes.data(), held.dtype, wide.get(), type.count());
  return {held, {std::move(wide), held.bytes()}};
}

// Whether the operand is passed to the node in each run. The others are compiled in, as weights.
bool IsPassed(Value node, Value operand) {
  constexpr int64_t kSmall = 4096;
  if (!operand.is_constant()) return true;
  return IsFloat(operand.dtype()) && Has(node.op(), kElementwise) && operand.count() <= kSmall;
}

}  // namespace

struct Stepper::Step {
  qnn::Context context{*CpuTarget().backend, {}};
  qnn::GraphPorts ports;
};

Stepper::Stepper(const Graph& graph, const Values& order, std::string name, const abi::ThreadPool* pool)
    : graph_(graph),
      order_(order),
      name_(std::move(name)),
      pool_(pool),
      steps_(graph.size()),
      tensors_(graph.size()),
      uses_(graph.size()),
      was_shown_(graph.size()) {
  for (Value node : order) {
    for (Value input : node->inputs) ++uses_[input->id];
  }
  for (Value output : graph.outputs) ++uses_[output->id];
}

Stepper::~Stepper() = default;

const StepTensor& Stepper::TensorOf(Value value, const StepHooks& hooks) {
  StepTensor& tensor = tensors_[value->id];
  if (!value.is_constant() || tensor.bytes.owner) return tensor;
  tensor = Held(value.type(), value->constant->Read());
  if (hooks.wrote && !has_run_ && !was_shown_[value->id] && IsFloat(value.dtype())) hooks.wrote(value, tensor);
  was_shown_[value->id] = true;
  return tensor;
}

std::unique_ptr<Stepper::Step> Stepper::Compile(Value node, const StepHooks& hooks) {
  Graph single;
  Values operands;
  for (int index = 0; Value input : node->inputs) {
    const TensorType type = HeldType(input.type());
    if (IsPassed(node, input)) {
      operands.push_back(single.Input(index++, type));
      continue;
    }
    ++index;
    ConstantPtr bytes = input->constant;
    // Reading a weight may mean computing it, so the bytes that the hook saw serve the backend too.
    if (!was_shown_[input->id] && type.dtype == input.dtype()) {
      bytes = Constant::Lazy(bytes->key(), bytes->size(),
                             [read = TensorOf(input, hooks).bytes](const auto&) { return read; });
    } else if (!was_shown_[input->id]) {
      TensorOf(input, hooks);
    }
    operands.push_back(single.Const(input.type(), std::move(bytes)));
    if (type.dtype != input.dtype()) operands.back() = Cast(operands.back(), type.dtype);
  }
  const bool rounds = node.is(Op::kCast) && node.dtype() == DType::kFloat16;
  Value result = single.Add(node.op(), std::move(operands), node.attrs(), rounds ? node.type() : HeldType(node.type()));
  single.outputs = {rounds ? Cast(result, DType::kFloat32) : result};
  auto step = std::make_unique<Step>();
  step->ports = step->context.Add(single, {"step", std::vector<std::string>(node->inputs.size(), "in"), {"out"}}, {},
                                  true, nullptr);
  return step;
}

StepTensor Stepper::RunNode(Value node, const StepHooks& hooks) {
  const TensorType type = HeldType(node.type());
  std::vector<StepTensor> operands(node->inputs.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!IsPassed(node, node.input(i))) continue;
    operands[i] = TensorOf(node.input(i), hooks);
    if (hooks.read) hooks.read(node, i, operands[i]);
  }
  const bool keeps_bytes = node.is(Op::kReshape) || (node.is(Op::kCast) && node.dtype() == DType::kFloat32);
  if (keeps_bytes && operands[0].bytes.owner && operands[0].type.element() == type.element())
    return {type, operands[0].bytes};

  std::unique_ptr<Step>& step = steps_[node->id];
  if (!step) step = Compile(node, hooks);
  auto result = Allocate(type.bytes());
  std::deque<qnn::OwnedTensor> descriptions;
  const auto describe = [&](const qnn::Port& port, abi::Role role, const void* data) {
    abi::Tensor tensor = descriptions.emplace_back(port.name, role, port.type, port.id).tensor;
    tensor.size = port.type.bytes();
    tensor.data = const_cast<void*>(data);
    return tensor;
  };
  std::vector<abi::Tensor> inputs, outputs{describe(step->ports.outputs[0], abi::Role::kOutput, result.get())};
  for (const qnn::Port& port : step->ports.inputs) {
    inputs.push_back(describe(port, abi::Role::kInput, operands[port.index].bytes.data()));
  }
  step->context.Execute({step->ports.name, inputs, outputs, pool_, nullptr, nullptr});
  // The backend keeps packed weights only while some step uses them.
  const auto is_shared = [&](Value input) { return !IsPassed(node, input) && uses_[input->id] > 1; };
  if (!has_run_ && std::ranges::none_of(node->inputs, is_shared)) step = nullptr;
  return {type, {std::move(result), type.bytes()}};
}

HeldOutputs Stepper::Run(std::span<const InputTensor> inputs, const StepHooks& hooks) {
  const auto expect_not_terminated = [&] {
    if (pool_ && pool_->terminate && *pool_->terminate) Fail("Running {} was ended by RunOptions.terminate.", name_);
  };
  std::vector<int> uses_left = uses_;
  for (Value node : order_) {
    if (node.is_constant()) continue;
    expect_not_terminated();
    ThrowIfCancelled();
    const ActiveCall call;
    StepTensor& tensor = tensors_[node->id];
    try {
      tensor = node.is(Op::kInput)
                   ? Held(node.type(), BorrowBlob(inputs[node.attrs().Int(AttrKey::kIndex)].data, node.type().bytes()))
                   : RunNode(node, hooks);
    } catch (const qnn::BackendError& error) {
      expect_not_terminated();
      Fail<InvalidArgument>("Running {}: node '{}': {}", name_, graph_.NameOf(node), error.what());
    }
    if (hooks.wrote) hooks.wrote(node, tensor);
    for (Value input : node->inputs) {
      if (--uses_left[input->id] == 0 || !IsPassed(node, input)) tensors_[input->id] = {};
    }
  }
  HeldOutputs outputs;
  for (size_t index = 0; Value output : graph_.outputs) {
    HeldTensor& held = outputs[index++] = {output.type(), std::vector<std::byte>(output.type().bytes())};
    if (output.count() == 0) continue;
    const StepTensor& tensor = TensorOf(output, hooks);
    if (tensor.type.dtype == output.dtype()) {
      std::memcpy(held.bytes.data(), tensor.bytes.data(), held.bytes.size());
    } else {
      CastElements(tensor.type.dtype, tensor.bytes.data(), output.dtype(), held.bytes.data(), output.count());
    }
  }
  for (Value output : graph_.outputs) tensors_[output->id] = {};
  has_run_ = true;
  return outputs;
}

StepTensor Changed(const StepTensor& tensor, const std::function<void(std::span<double>)>& change) {
  constexpr int64_t kChunk = 1024;
  auto bytes = Allocate(tensor.bytes.size);
  std::array<double, kChunk> elements;
  for (int64_t first = 0, count = tensor.type.count(); first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    LoadElements(tensor.type.dtype, tensor.bytes.data(), first, 1, size, elements.data());
    change(std::span(elements).first(size));
    StoreElements(tensor.type.dtype, bytes.get(), first, 1, size, elements.data());
  }
  return {tensor.type, {std::move(bytes), tensor.bytes.size}};
}

}  // namespace hb
