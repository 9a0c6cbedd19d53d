// One ONNX Runtime session, as the provider sees it.
#pragma once

#include <exception>

#include "ep_context/writer.h"
#include "partition/partitioning.h"
#include "session/setup.h"

namespace hb {

inline constexpr size_t kMaxNodes = 1'000'000;
inline constexpr int kMaxNesting = 16;

// ONNX Runtime only logs what goes wrong before Compile, and then runs on the CPU. So a failure up to there is kept,
// one node is claimed, and Compile throws it.
class Session {
 public:
  // `entries` and `prefixes` are as for ParseOptions; `hint` is as for OpenTargets.
  Session(const Entries& entries, const std::vector<std::string>& prefixes, std::string hint, Logger log,
          OpenOnOrt open_on_ort);
  Session(const Session&) = delete;
  ~Session();

  // The nodes of each partition. `fixed` is as for Place. Constants are read only during the call.
  std::vector<std::vector<int>> Claim(const onnx::Model& model, Refusals fixed, bool is_body);
  // Bodies are offered before the graph that holds them, with no view of it, and claiming anything in one rules out
  // taking its node whole. So only a large body is claimed in, such as a branch of Optimum's merged decoders.
  bool TakesBodyApart(size_t node_count) const;
  void Remember(std::exception_ptr failure);
  bool has_failed() const { return failure_ != nullptr; }

  struct Fused {
    std::string name;
    onnx::Model model;  // its constants are read only during Compile
  };
  struct Compiled {
    std::vector<Partition*> partitions;      // they live as long as the session
    std::vector<ContextNode> context_nodes;  // one for each, if a context model is being written
  };
  Compiled Compile(std::vector<Fused> graphs, const Path& model_path);

  // False in a fork, unless the session runs on our CPU backend and was at rest. It then refuses every call, and must
  // not be destroyed.
  bool SurvivedForks() const;

  void BeginRun(const RunOptions& run);
  void EndRun(const RunOptions& run);
  void Change(const Entries& dynamic_options);
  std::string CompatibilityInfo() const;

 private:
  // What the whole model tells of a value that enters a partition.
  struct BoundaryValue {
    bool is_specialized = false;
    // Whether every run gives it the same shape. ONNX Runtime checks only the model's inputs against what is declared.
    bool is_fixed = false;
    std::vector<std::optional<InputSpec>> samples;  // for each declared set of sizes
  };

  void Start(const onnx::Model& model);
  void NoteBoundaryValues(const onnx::Model& model, const std::vector<Sizes>& declared,
                          const Partitioning& partitioning, bool is_body);
  void ExpectUsable() const;
  void EnforceFallbackPolicy(const onnx::Model& model, const Partitioning& partitioning, bool is_body);
  void LogSummary();
  std::vector<InputSpecs> DeclaredSpecs(const Subgraph& subgraph) const;
  void CompileSubgraphs(std::vector<Subgraph>& sources, const std::vector<std::string>& node_names,
                        const Path& model_path, Compiled& compiled);

  ProcessStamp origin_;
  Logger log_;
  OpenOnOrt open_on_ort_;
  std::string hint_;
  std::optional<Options> options_;  // until the setup has them
  std::unique_ptr<Setup> setup_;
  std::exception_ptr failure_, refusal_;  // the second holds only for the graph that was offered last

  BucketSizes buckets_;
  std::map<std::string, BoundaryValue> boundary_values_;
  size_t compiled_nodes_ = 0;
  std::mutex summary_mutex_;
  std::string summary_;  // not yet logged
  std::vector<std::unique_ptr<Partition>> partitions_;
};

}  // namespace hb
