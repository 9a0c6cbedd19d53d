// Saving compiled graphs as a context model. ONNX Runtime writes the model; we give it an EPContext node for each
// partition, and write the binaries beside it.
#pragma once

#include "compile/build.h"
#include "ep_context/settings.h"
#include "program/context_metadata.h"

namespace hb {

// An EPContext node. It has no name here, since ONNX Runtime insists on that of the fused node.
struct ContextNode {
  std::vector<onnx::Attribute> attributes;
};

// For one session: call Add for each target, and then Finish.
class ContextWriter {
 public:
  // `model_path` is empty for a model that came as bytes. Throws InvalidArgument if nothing can be written.
  ContextWriter(const Path& model_path, const EpContextSettings& settings, const Device& device,
                Diagnostics& diagnostics);

  CompileMode ModeFor(const Target& target) const;
  // The name for the graph of a node at one of its sets of shapes. Qualcomm's provider finds a graph by the name of its
  // node.
  std::string GraphName(const std::string& node, size_t set) const;
  // In the order of the device's targets.
  void Add(const Target& target, const CompiledModel& model, std::vector<SavedPartition> partitions);
  // Writes the files, and returns a node for each partition.
  std::vector<ContextNode> Finish();

 private:
  void WriteSharedBinary();
  void WriteOwnBinaries();

  const EpContextSettings& settings_;
  const Device& device_;
  Diagnostics& diagnostics_;
  Path binary_path_;                   // empty when embedding
  std::vector<Path> replaced_models_;  // the context model that ONNX Runtime will write, if its path is known
  std::shared_ptr<qnn::Context> shared_context_;  // under ep.share_ep_contexts
  std::vector<ChipBinary> chip_binaries_;
  std::vector<Blob> binaries_;
};

}  // namespace hb
