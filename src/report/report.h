// The JSON files that a session writes on request: its report, the op trace, and dumps of graphs.
#pragma once

#include <memory>

#include "compile/build.h"
#include "partition/partitioning.h"

namespace hb {

// A host that may ask for a session's report at any time, as the Python package does.
struct Watcher {
  std::string group;         // as for NewSessionEntry
  std::string summary_file;  // if it is not empty, a few figures are kept up to date there, for a launcher
};

// A program of a context model.
struct LoadedProgram {
  const Program* program;
  bool is_capacity;               // it takes smaller sizes too
  std::string decoder_step = {};  // what it serves, if it is the layers of a decoder, whose inputs are not the node's
};

// Several threads may use it. It does nothing unless there is a watcher, or an option asks for a file.
class Report {
 public:
  // The report lists the warnings of `diagnostics`. Throws InvalidArgument if a path cannot be written.
  Report(const Options& options, const std::string& model_name, const std::optional<Watcher>& watcher,
         const Target& target, const Diagnostics& diagnostics);
  ~Report();

  // ONNX Runtime may offer a graph several times; the latest verdict on each node counts.
  void AddPartitioning(const onnx::Model& model, const Sizes& sizes, const Partitioning& partitioning, bool is_body);
  // Other providers have taken all the nodes.
  void ForgetPartitionings();
  void AddGraph(const Target& target, const CompiledGraph& compiled);
  // An EPContext node that was loaded.
  void AddContext(const Subgraph& subgraph, const std::vector<Chip>& chips, const std::vector<LoadedProgram>& programs);
  // Our CPU backend is to answer some runs while their graph is compiled.
  void NoteStandIn();
  // A graph was beyond the backend at the shapes of a run, which a CPU gets instead.
  void NoteLateFallback();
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
  // The report as JSON; empty if none is kept.
  std::string Text() const;

 private:
  struct Documents;

  const Options& options_;
  const Diagnostics& diagnostics_;
  const bool is_on_;
  std::unique_ptr<Documents> documents_;  // null unless a report or an op trace is wanted
};

}  // namespace hb
