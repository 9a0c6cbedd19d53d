// EPContext nodes: writing them, and loading ours and those of Qualcomm's provider.
#pragma once

#include "compile/build.h"
#include "program/context_metadata.h"
#include "session/partition.h"

namespace hb {

// ONNX Runtime insists that it has the name of its fused node.
struct ContextNode {
  std::vector<onnx::Attribute> attributes;
};

// Where the session's context binary goes, and the context that it shares with other sessions, if any.
class ContextWriter {
 public:
  // `model_path` is empty for a model that came as bytes. Throws if nothing can be written.
  ContextWriter(Setup& setup, const Path& model_path);

  CompileMode ModeFor(const Target& target) const;
  // For the graph of a node's set of shapes. Qualcomm's provider finds a graph by the name of its node.
  std::string GraphName(const std::string& node, size_t set) const;
  // In the order of the session's targets.
  void Add(const Target& target, const CompiledModel& model, std::vector<SavedPartition> partitions);
  // Writes the files, and returns a node for each partition.
  std::vector<ContextNode> Finish();

 private:
  void WriteSharedBinary();
  void WriteOwnBinaries();

  Setup& setup_;
  Path binary_path_;                   // empty when embedding
  std::vector<Path> replaced_models_;  // the context model that ONNX Runtime will write, if its path is known
  std::shared_ptr<qnn::Context> shared_context_;
  std::vector<ChipBinary> chip_binaries_;
  std::vector<Blob> binaries_;
};

bool IsOurContextNode(const onnx::Node& node);
// The backend_type that the model's EPContext nodes were made for; empty if it has none.
std::string_view BackendOfContexts(const onnx::Model& model);

// A partition for each source, whose model is one EPContext node. Throws InvalidBinary with the file and the cause.
std::vector<std::unique_ptr<Partition>> LoadContexts(Setup& setup, const std::vector<Subgraph>& sources,
                                                     const Path& model_path);

// Text that says which chips a context model is for, and whether `arch` is one of them.
std::string CompatibilityInfo(const Setup& setup);
std::optional<bool> IsCompatible(std::string_view info, int arch);

}  // namespace hb
