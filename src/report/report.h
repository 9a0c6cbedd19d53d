// The JSON that a session writes on request: its report, the op trace, and dumps of graphs.
#pragma once

#include <memory>

#include "compile/lowered_graph.h"
#include "partition/partitioning.h"

namespace hb {

// Several threads may use it. It does nothing unless an option asks for a file.
class Report {
 public:
  // Throws InvalidArgument if a path cannot be written.
  Report(const Options& options, const Target& target);
  ~Report();

  bool is_on() const { return !options_.report_path.empty(); }
  // ONNX Runtime may offer a graph several times; the latest placement of each node counts.
  void AddPartitioning(const onnx::Model& model, const Partitioning& partitioning);
  // `events` holds those of finalizing each stage.
  void AddGraph(const Target& target, const LoweredGraph& lowered, const std::vector<Segment>& segments,
                const StagedProgram& staged, const std::vector<qnn::Events>& events);
  void AddWarning(const std::string& text);
  // Replaces the files with all that is known so far.
  void Write();

 private:
  struct Documents;
  const Options& options_;
  std::unique_ptr<Documents> documents_;
};

}  // namespace hb
