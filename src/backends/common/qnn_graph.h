#pragma once

#include <memory>
#include <string>

#include "backends/common/engine.h"
#include "ir/serialize.h"

namespace hb::backend {

// A QNN graph: it takes tensors and nodes until it is finalized, and then runs.
class QnnGraph {
 public:
  QnnGraph(Engine& engine, std::string name);
  // From what Save wrote.
  QnnGraph(Engine& engine, ByteReader& in, ReadConstants& constants);

  const std::string& name() const { return name_; }
  // Sets the tensor's id.
  void AddTensor(abi::Tensor& tensor);
  void AddNode(const abi::OpConfig& config);
  void Finalize();
  void Execute(std::span<const abi::Tensor> inputs, std::span<const abi::Tensor> outputs, const abi::ThreadPool* pool,
               std::vector<StepTime>* times) const;
  // Throws if it was loaded or its weights were lent, since they are gone by now.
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
  Values values_;  // by tensor id, less one
  std::vector<TensorPort> inputs_, outputs_;
  bool has_lent_weights_ = false;
  std::unique_ptr<Plan> plan_;
};

// Throws unless `engine` can run the operator.
void ValidateOp(const Engine& engine, const abi::OpConfig& config);

}  // namespace hb::backend
