#include "backends/common/engine.h"

#include <chrono>
#include <cstring>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "ir/reference.h"
#include "ir/rewrite.h"
#include "qnn/abi/interface.h"

namespace hb::backend {
namespace {

class ReferencePlan : public Plan {
 public:
  explicit ReferencePlan(const Graph& graph)
      : graph_(Clone(graph)), order_(graph_->Order()), constants_(graph_->size()) {
    for (Value node : order_) {
      if (node.is_constant()) constants_[node->id] = CopyBlob(node->constant->Read().data(), node.type().bytes());
      node->constant = nullptr;
    }
  }

  void Run(const RunRequest& request) const override {
    std::vector<Blob> values = constants_;
    for (Value node : order_) {
      if (node.is(Op::kInput)) values[node->id] = BorrowBlob(request.inputs[node.attrs().Int(Key::kIndex)], 0);
      if (node->inputs.empty()) continue;
      const auto began = std::chrono::steady_clock::now();
      std::vector<const void*> inputs;
      for (Value input : node->inputs) inputs.push_back(values[input->id].data());
      auto result = Allocate(node.type().bytes());
      Evaluate(CallOf(node), inputs, result.get());
      values[node->id] = {result};
      const uint64_t taken = (std::chrono::steady_clock::now() - began) / std::chrono::microseconds(1);
      if (request.times) request.times->push_back({"reference\n" + graph_->NameOf(node), taken});
    }
    for (size_t i = 0; i < graph_->outputs.size(); ++i) {
      std::memcpy(request.outputs[i], values[graph_->outputs[i]->id].data(), graph_->outputs[i].type().bytes());
    }
  }

 private:
  std::unique_ptr<Graph> graph_;
  Values order_;
  std::vector<Blob> constants_;
};

Value Expand(Value node) {
  if (Def(node.op()).reference) return {};
  Values reals = node->inputs;
  for (Value& input : reals) input = input.quant() ? Dequantize(input) : input;
  const TensorType type = node.quant() ? TensorType(DType::kFloat32, node.shape()) : node.type();
  Value result = Def(node.op()).expand(node.graph().Add(node.op(), std::move(reals), node.attrs(), type));
  return node.quant() ? Quantize(result, node.type()) : result;
}

class CpuEngine : public Engine {
 public:
  void Validate(Value) const override {}
  std::unique_ptr<Plan> Compile(Graph& graph) override {
    ApplyRewrites(graph, {{"expand", OpsWith(), Expand}});
    return std::make_unique<ReferencePlan>(graph);
  }
};

}  // namespace

const Identity kIdentity{abi::kCpuBackend, "Hexbridge CPU"};

std::unique_ptr<Engine> MakeEngine(const abi::BackendSettings&) { return std::make_unique<CpuEngine>(); }

}  // namespace hb::backend
