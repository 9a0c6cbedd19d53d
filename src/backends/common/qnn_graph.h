// The object behind a QNN graph handle. It decodes the client's tensors and operators into IR, and hands that to an
// Engine.
#pragma once

#include <memory>
#include <string>

#include "backends/common/engine.h"
#include "ir/serialize.h"

namespace hb::backend {

// Collects tensors and nodes until it is finalized, and can be executed from then on.
class QnnGraph {
 public:
  QnnGraph(Engine& engine, std::string name);
  // Loads and finalizes a graph that Save wrote. Throws InvalidBinary if the bytes are damaged.
  QnnGraph(Engine& engine, ByteReader& in, ReadConstants& constants);

  const std::string& name() const { return name_; }
  // Registers a tensor, and writes the id that it is given into `tensor`.
  void AddTensor(abi::Tensor& tensor);
  // Decodes an operator into IR nodes. Its inputs must be graph inputs, constants or results of earlier nodes.
  void AddNode(const abi::OpConfig& config);
  // Compiles the graph. A second call does nothing.
  void Finalize();
  // Runs the graph. Tensors are matched to ports by their ids, in any order. `pool` and `times` may be null.
  void Execute(std::span<const abi::Tensor> inputs, std::span<const abi::Tensor> outputs, const abi::ThreadPool* pool,
               std::vector<StepTime>* times) const;
  // Serializes a finalized graph. Throws if the graph was loaded or its weights were lent, since those are gone by now.
  void Save(ByteWriter& out, WrittenConstants& constants) const;

 private:
  struct TensorPort {
    uint32_t id;
    TensorType type;
  };
  void ExpectOpen() const;
  Value ValueOf(const abi::Tensor& tensor);
  template <class Pointer>
  static std::vector<Pointer> Bind(const std::vector<TensorPort>& ports, std::span<const abi::Tensor> tensors);

  Engine& engine_;
  std::string name_;
  std::unique_ptr<Graph> graph_;
  std::shared_ptr<std::vector<std::string>> node_names_;
  Values values_;  // the value of the tensor with id i is at i - 1
  std::vector<TensorPort> inputs_, outputs_;
  bool has_lent_weights_ = false;
  std::unique_ptr<Plan> plan_;
};

// Answers QNN's question whether an operator is supported: throws, with the reason, unless `engine` can run it.
void ValidateOp(const Engine& engine, const abi::OpConfig& config);

}  // namespace hb::backend
