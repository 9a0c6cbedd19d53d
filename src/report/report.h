// The JSON files that a session writes on request: its report, the op trace, and dumps of graphs.
#pragma once

#include <memory>

#include "compile/build.h"
#include "partition/partitioning.h"

namespace hb {

// Several threads may use it. It does nothing unless an option asks for a file.
class Report {
 public:
  // The report lists the warnings of `diagnostics`. Throws InvalidArgument if a path cannot be written.
  Report(const Options& options, const Target& target, const Diagnostics& diagnostics);
  ~Report();

  // ONNX Runtime may offer a graph several times; the latest verdict on each node counts.
  void AddPartitioning(const onnx::Model& model, const Sizes& sizes, const Partitioning& partitioning);
  void AddGraph(const Target& target, const CompiledGraph& compiled);
  // For runs of a graph that the CPU answers, on account of `cause`.
  void AddDiversion(const std::string& graph, const NamedHostPart& cause);
  // One run of one partition. `served` is the part of its work whose result the caller got from the session's backend.
  void AddRun(const Work& served, const Work& all);
  // A run was compared with the CPU's.
  void AddComparison();
  // A run that ONNX Runtime's CPU provider answered. It counts as one of average work.
  void AddUnmeasuredRun();
  // Replaces the files with all that is known so far.
  void Write();
  // The same at the session's end, if there is news.
  void Finish() noexcept;

 private:
  struct Documents;
  bool is_on() const { return !options_.report_path.empty(); }

  const Options& options_;
  const Diagnostics& diagnostics_;
  std::unique_ptr<Documents> documents_;  // null unless a report or an op trace is wanted
};

}  // namespace hb
