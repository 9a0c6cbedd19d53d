// One ONNX Runtime session, as the provider sees it. It owns one of each part, and answers ONNX Runtime's calls in
// their order: Claim for each graph that is offered, Compile for the partitions, FinishOpening, and then BeginRun and
// EndRun around each run.
#pragma once

#include <exception>

#include "ep_context/reader.h"
#include "ep_context/writer.h"
#include "session/boundary.h"
#include "session/deferred_log.h"
#include "session/partition.h"
#include "session/settings.h"

namespace hb {

inline constexpr size_t kMaxNodes = 1'000'000;
inline constexpr int kMaxNesting = 16;

// ONNX Runtime only logs an error that comes before Compile, and then runs the model on its CPU provider. So such an
// error is kept, one node is claimed to carry it, and Compile throws it.
class Session {
 public:
  // `entries` and `prefixes` are as for ParseOptions; `hint` is as for OpenTargets.
  Session(const Entries& entries, const std::vector<std::string>& prefixes, std::string hint, Logger log,
          OpenOnOrt open_on_ort);
  Session(const Session&) = delete;
  ~Session();

  // These two count only before the first Claim. `path` is empty for a model that came as bytes.
  void SetWatcher(Watcher watcher) { watcher_ = std::move(watcher); }
  void NameModel(const Path& path);

  enum class GraphKind : uint8_t { kMain, kBody };
  // The nodes of each partition. `known` is as for PartitionGraph. Constants are read only during the call.
  std::vector<std::vector<int>> Claim(const onnx::Model& model, Refusals known, GraphKind kind);
  // Whether to claim nodes in a body of this size. Bodies are offered before the graph that holds them, with no view of
  // it, and claiming anything in one rules out taking its If, Loop or Scan whole. So only a large body is claimed in,
  // such as a branch of Optimum's merged decoders.
  bool TakesBodyApart(size_t node_count) const;
  // Keeps the first failure, for Compile to throw.
  void Remember(std::exception_ptr failure);
  bool has_failed() const { return failure_ != nullptr; }

  // A partition that ONNX Runtime has fused into one node.
  struct Fused {
    std::string name;
    onnx::Model model;  // its constants are read only during Compile
  };
  struct Compiled {
    std::vector<Partition*> partitions;      // they live as long as the session
    std::vector<ContextNode> context_nodes;  // one for each, if a context model is being written
  };
  // Compiles each for the shapes that are known by now, or loads it from a context model.
  Compiled Compile(std::vector<Fused> graphs, const Path& model_path);
  // Does what Compile has put off until ONNX Runtime's copy of the weights is gone. Further calls do nothing.
  void FinishOpening();

  bool allows_spinning() const { return options_.allow_spinning; }
  std::atomic<uint32_t> threads_seen = 0;  // for abi::ThreadPool::most_seen

  // False in a fork, unless the session runs on our CPU backend and was at rest. It then refuses every call, and must
  // not be destroyed.
  bool SurvivedForks() const;

  void BeginRun(const RunOptions& run);
  void EndRun(const RunOptions& run);
  // For SetEpDynamicOptions.
  void Change(const Entries& dynamic_options);
  std::string CompatibilityInfo() const;
  // The report as JSON, with its file brought up to date. Empty if none is kept, or if no node was ever offered.
  std::string ReportText();

 private:
  // They are made at the first Claim, since a context model decides which backend is opened.
  struct SessionParts {
    SessionParts(const Options& options, const std::string& model_name, const std::optional<Watcher>& watcher,
                 std::vector<Target> targets, const Logger& log);

    const SessionSettings settings;
    Diagnostics diagnostics;
    Device device;
    const Compiler compiler;
    Report report;
    const Loader loader;
  };

  // A new partition, with the shapes that are known before it runs.
  struct Declared {
    Subgraph subgraph;
    std::string node_name;
    std::vector<InputSpecs> sets;
    bool is_fixed;  // no other shape can come
    Partition* partition = nullptr;
  };

  std::vector<Sizes> ReadDeclaredSizes(const onnx::Model& model, GraphKind kind);
  void ExpectUsable() const;
  void LogSummary();
  NewShapes NewShapesFor(const Subgraph& subgraph, const Target& target, std::vector<bool> specialized);
  std::unique_ptr<ShapeCompiler> CompilerFor(const Target& target);
  RunFunction OpenPiece(Piece piece);
  Partition& AddPartition(Subgraph subgraph, std::vector<bool> specialized, FoundDecoder decoder = {});
  std::vector<Partition*> LoadPartitions(const std::vector<Subgraph>& subgraphs, const Path& model_path);
  Compiled CompilePartitions(std::vector<Subgraph>& subgraphs, const std::vector<std::string>& node_names,
                             const Path& model_path);
  bool PacksLate(const std::vector<Subgraph>& subgraphs) const;
  void CompileDeclared(const std::vector<Declared>& declared, ContextWriter* writer);
  TuningBudget BudgetFor(const std::vector<Declared>& declared);

  // These are in session_decoders.cc.
  bool saves_decoders() const { return options_.context_enable && !options_.decoder_sizes.empty(); }
  FoundDecoder DecoderIn(const Subgraph& subgraph) const;
  std::unique_ptr<DecoderPartition> OpenDecoder(const Subgraph& subgraph, FoundDecoder found, size_t most_kept);
  void WarnOfIdleDecoderSizes();
  Compiled SaveDecoders(const std::vector<Subgraph>& subgraphs, const std::vector<std::string>& node_names,
                        ContextWriter& writer);
  Partition& LoadDecoder(Subgraph subgraph, const LoadedPartition& loaded);

  const ProcessStamp origin_;
  DeferredLog deferred_log_;
  const Logger log_ = deferred_log_.logger();
  const OpenOnOrt open_on_ort_;
  const std::string hint_;
  Options options_{};
  std::string model_name_;
  std::optional<Watcher> watcher_;
  std::unique_ptr<SessionParts> parts_;
  std::exception_ptr failure_;
  std::exception_ptr policy_failure_;  // it holds only for the graph that was offered last

  BucketSizes buckets_;
  decoder::DeclaredCapacities decoder_sizes_;
  bool has_decoder_ = false;
  BoundaryValues boundary_;  // of the graph that was offered last
  size_t compiled_nodes_ = 0;
  bool expects_nodes_ = true;  // false once the user has been told why there are none
  std::mutex summary_mutex_;
  // Of the nodes that stay with ONNX Runtime, until it is logged. Any offer replaces these first words.
  std::string summary_ =
      "No node runs on Hexbridge, because ONNX Runtime offered it none: the model is only constants.";
  Background background_;
  std::vector<std::unique_ptr<Partition>> partitions_;
  std::vector<Declared> postponed_;  // until FinishOpening
  bool is_open_ = false;
};

}  // namespace hb
