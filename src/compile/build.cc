#include "compile/build.h"

#include "compile/bisect.h"
#include "compile/shards.h"

namespace hb {
namespace {

using Segmentation = std::vector<std::vector<Segment>>;  // for each lowered graph

// Where a stage runs.
enum class Side : uint8_t { kBackend, kCpuFallback };

void PutSegmentation(ByteWriter& out, const Segmentation& segmentation) {
  for (const std::vector<Segment>& segments : segmentation) {
    PutEach(out, segments, [&](const Segment& segment) {
      out.Put<uint64_t>(segment.end);
      out.PutText(segment.why_on_cpu ? segment.why_on_cpu->text : "");
    });
  }
}

// The cache's format holds a refusal as its text alone, so a compiler's failures are stored under openings that tell
// their kind.
std::optional<Refusal> StoredRefusal(std::string text, const LoweredGraph& lowered, size_t node) {
  if (text.empty()) return std::nullopt;
  if (const auto found = lowered.refusals.find(node); found != lowered.refusals.end()) return found->second;
  const RefusalKind kind = text.starts_with(kCompilerCrashed)   ? RefusalKind::kCompilerCrash
                           : text.starts_with(kCompilerStopped) ? RefusalKind::kCompileTimeout
                                                                : RefusalKind::kCompileError;
  return Refusal{kind, std::move(text)};
}

Segmentation GetSegmentation(ByteReader& in, const std::vector<LoweredGraph>& lowered_graphs) {
  Segmentation segmentation;
  for (const LoweredGraph& lowered : lowered_graphs) {
    size_t end = 0;
    segmentation.push_back(GetEach(in, [&] {
      Segment segment{end, in.Get<uint64_t>(), StoredRefusal(in.GetText(), lowered, end)};
      segment.is_host_part = std::ranges::any_of(
          lowered.pieces, [&](const Pieces::Piece& piece) { return piece.is_on_host && piece.begin == end; });
      if (segment.end <= std::exchange(end, segment.end)) Fail<InvalidBinary>("its pieces are out of order");
      return segment;
    }));
    if (end != lowered.nodes.size()) Fail<InvalidBinary>("it does not cover the graph");
  }
  return segmentation;
}

// What becomes one binary.
struct ShardRequest {
  CompileRequest request;
  std::vector<std::pair<size_t, size_t>> stages;  // of its graphs: the lowered graph, and the stage
  std::string what;                               // names it in messages
  bool is_first;
  Digest key;  // zero without a cache, since it costs a pass over the weights
};

class ModelBuilder {
 public:
  ModelBuilder(const Toolchain& toolchain, const Target& target, std::vector<LoweredGraph>& lowered_graphs,
               const CompileMode& mode)
      : toolchain_(toolchain),
        device_(toolchain.device),
        diagnostics_(toolchain.diagnostics),
        target_(target),
        lowered_graphs_(lowered_graphs),
        mode_(mode),
        what_(lowered_graphs[0].subgraph->name) {
    if (lowered_graphs.size() > 1) what_ += fmt::format(" and {} more graphs", lowered_graphs.size() - 1);
    for (const LoweredGraph& lowered : lowered_graphs) segmentation_.push_back(SegmentsAroundRefusals(lowered));
  }

  CompiledModel Run() {
    SplitAll();
    if (target_.compiles_binaries) CompileBinaries();
    if (!target_.compiles_binaries || mode_.shared_context) {
      model_.contexts.backend = FinalizeInProcess(Side::kBackend, mode_.shared_context);
      if (!mode_.shared_context) model_.binary = BinaryToSave(model_.contexts.backend);
    }
    model_.contexts.cpu = FinalizeInProcess(Side::kCpuFallback, nullptr);
    model_.cpu_binary = BinaryToSave(model_.contexts.cpu);
    for (size_t i = 0; i < staged_.size(); ++i) {
      staged_[i].program.has_only_int32 = !target_.capabilities.takes_every_integer;
      for (size_t stage = 0; stage < events_[i].size() && mode_.is_profiled; ++stage) {
        if (!segmentation_[i][stage].is_host_part) device_.profile.Append(events_[i][stage]);
      }
      model_.graphs.push_back(
          {std::move(lowered_graphs_[i]), std::move(segmentation_[i]), std::move(staged_[i]), std::move(events_[i])});
    }
    return std::move(model_);
  }

 private:
  void SplitAll() {
    // A context model may be profiled later, when the names can no longer be had.
    const bool needs_names = mode_.save || device_.profile.level == qnn::Profiling::kDetailed;
    staged_.clear();
    events_.clear();
    for (size_t i = 0; i < lowered_graphs_.size(); ++i) {
      TellOfLateRefusals(lowered_graphs_[i], segmentation_[i]);
      staged_.push_back(
          SplitGraph(lowered_graphs_[i], segmentation_[i], needs_names ? SourceNames::kKeep : SourceNames::kOmit));
      events_.emplace_back(segmentation_[i].size());
    }
  }

  // Warns of the nodes that run on our CPU backend, or throws if CPU fallback is disabled.
  void TellOfLateRefusals(const LoweredGraph& lowered, const std::vector<Segment>& segments) {
    std::vector<std::string> names;
    std::string reason;
    for (const Segment& segment : segments) {
      if (!segment.why_on_cpu) continue;
      if (reason.empty()) reason = segment.why_on_cpu->text + (segment.why_on_cpu->text.ends_with('.') ? "" : ".");
      for (const std::string& name : SourcesOf(lowered.nodes[segment.begin])) {
        if (std::ranges::count(names, name) == 0) names.push_back(name);
      }
    }
    if (reason.empty() && segments.size() > SegmentsAroundRefusals(lowered).size()) {
      diagnostics_.WarnOnce(fmt::format("The compiler fails on {} as a whole, so it runs on {} in {} pieces.",
                                        lowered.subgraph->name, target_.Describe(), segments.size()));
    }
    if (reason.empty()) return;
    if (mode_.is_trial && !toolchain_.settings.disable_cpu_ep_fallback) return;
    if (toolchain_.settings.disable_cpu_ep_fallback) {
      Fail(
          "CPU fallback is disabled, and {} cannot compile {} of {}: {} Allow the fallback to run only that on the "
          "CPU.",
          target_.Describe(), QuoteNames(names), lowered.subgraph->name, reason);
    }
    diagnostics_.WarnOnce(
        fmt::format("Our CPU backend runs {}, which {} cannot compile; the rest of {} stays there. The cause: {}",
                    QuoteNames(names), target_.Describe(), lowered.subgraph->name, reason));
  }

  // Calls visit(index of the lowered graph, index of the stage).
  void ForEachStage(Side side, auto visit) {
    for (size_t i = 0; i < staged_.size(); ++i) {
      for (size_t stage = 0; stage < staged_[i].graphs.size(); ++stage) {
        if (staged_[i].program.stages[stage].on_cpu == (side == Side::kCpuFallback)) visit(i, stage);
      }
    }
  }

  // Builds one side's stages into `context`, or if that is null into a new one. Null if there is neither a stage nor a
  // context.
  std::shared_ptr<qnn::Context> FinalizeInProcess(Side side, std::shared_ptr<qnn::Context> context) {
    ForEachStage(side, [&](size_t i, size_t stage) {
      // In the background too, a fork must know that our CPU backend may be locked.
      const ActiveCall call;
      const Target& target = side == Side::kBackend ? target_ : CpuTarget();
      if (!context) context = device_.CreateContext(target);
      const Watchdog::Watch watch = diagnostics_.WatchProgress([&](double seconds) {
        diagnostics_.log.Warn("Still compiling {} after {:.0f} s; stage: finalizing on {}. {}", what_, seconds,
                              target.Describe(),
                              target.ExplainSlowness(staged_[i].program.stages[stage].largest_tensors));
      });
      const auto& [graph, names, compiler] = staged_[i].graphs[stage];
      const qnn::Profile profile(*target.backend, device_.profile.level);
      const bool lends_weights = target.backend->is_ours() && !mode_.save;
      staged_[i].SetPorts(stage, context->Add(*graph, names, compiler, lends_weights, profile.handle));
      events_[i][stage] = profile.Read();
    });
    return context;
  }

  Blob BinaryToSave(const std::shared_ptr<qnn::Context>& context) const {
    return context && mode_.save ? context->Binary() : Blob();
  }

  // For the stages that are on the backend.
  std::vector<ShardRequest> MakeRequests() {
    CompileRequest empty{target_, device_.SettingsFor(target_), device_.profile.level};
    empty.settings.share_weights =
        mode_.save && toolchain_.settings.share_weights && device_.CanShareWeights(target_, "share_weights=1");
    // The compiler's estimates, which the report shows, come as profile events.
    if (toolchain_.settings.is_reported && empty.profiling == qnn::Profiling::kOff)
      empty.profiling = qnn::Profiling::kBasic;
    std::vector<const StageGraph*> graphs;
    std::vector<std::pair<size_t, size_t>> stages;
    ForEachStage(Side::kBackend, [&](size_t i, size_t stage) {
      graphs.push_back(&staged_[i].graphs[stage]);
      stages.emplace_back(i, stage);
    });
    const std::vector<Shard> shards =
        DealIntoShards(graphs, lowered_graphs_[0].most_weight_bytes, empty.settings.share_weights);
    TellOfShards(shards);
    std::vector<ShardRequest> requests;
    for (const Shard& shard : shards) {
      const std::string what =
          shards.size() == 1 ? what_ : fmt::format("part {} of {} of {}", requests.size() + 1, shards.size(), what_);
      ShardRequest& made = requests.emplace_back(ShardRequest{empty, {}, what, requests.empty(), {}});
      for (const size_t index : shard.graphs) {
        made.request.graphs.push_back(graphs[index]);
        made.stages.push_back(stages[index]);
      }
      if (!toolchain_.cache.folder.empty() && !mode_.is_trial) made.key = made.request.Key();
    }
    return requests;
  }

  void TellOfShards(const std::vector<Shard>& shards) {
    if (mode_.is_trial) return;
    const uint64_t limit = lowered_graphs_[0].most_weight_bytes;
    uint64_t total = 0;
    for (const Shard& shard : shards) {
      total += shard.weight_bytes;
      if (shard.weight_bytes <= limit) continue;
      diagnostics_.WarnOnce(fmt::format(
          "A binary of {} passes context_limit_mb, with {} of weights, because a single node's cannot be divided. "
          "Quantise them with `hexbridge quantize`, or name the node in keep_on_cpu.",
          what_, HumanBytes(shard.weight_bytes)));
    }
    if (shards.size() < 2) return;
    diagnostics_.log.Info("The {} of weights of {} go into {} binaries.", HumanBytes(total), what_, shards.size());
    if (mode_.shared_context) {
      diagnostics_.WarnOnce(fmt::format(
          "The {} of weights of {} pass context_limit_mb, but with ep.share_ep_contexts=1 they all go into the group's "
          "one binary, which an NPU may not load.",
          HumanBytes(total), what_));
    }
    if (!toolchain_.cache.folder.empty() && total > toolchain_.cache.limit_bytes) {
      diagnostics_.WarnOnce(fmt::format(
          "The binaries of {} take about {}, so the cache cannot keep them all, and the next session compiles again. "
          "Raise cache_limit_mb.",
          what_, HumanBytes(total)));
    }
  }

  // A binary must fit one session of the NPU, whose 3.75 GB also hold its inputs, outputs and scratch memory.
  void WarnIfTooLarge(const ShardRequest& shard, uint64_t bytes) {
    constexpr uint64_t kAdvisedBytes = uint64_t{3} << 30;
    if (!target_.has_chips || bytes <= kAdvisedBytes) return;
    diagnostics_.WarnOnce(
        fmt::format("The binary of {} takes {}, and an NPU may not load one of over 3 GB. Lower context_limit_mb.",
                    shard.what, HumanBytes(bytes)));
  }

  void Accept(const ShardRequest& shard, CompileResult result) {
    if (result.graphs.size() != shard.stages.size()) Fail<InvalidBinary>("it holds another number of graphs");
    WarnIfTooLarge(shard, result.binary.size);
    std::shared_ptr<qnn::Context> context;
    if (mode_.load && !mode_.shared_context) {
      context =
          device_.LoadContext(target_, result.binary, mode_.is_trial ? Path() : toolchain_.cache.FileOf(shard.key));
    }
    std::vector<std::string> names;
    for (auto graph = result.graphs.begin(); const auto& [i, stage] : shard.stages) {
      names.push_back(graph->ports.name);
      staged_[i].SetPorts(stage, std::move(graph->ports));
      events_[i][stage] = std::move(graph++->events);
    }
    if (mode_.shared_context) return;
    if (shard.is_first) {
      model_.contexts.backend = context;
      if (mode_.save) model_.binary = result.binary;
      return;
    }
    for (const std::string& name : names) model_.contexts.further[name] = context;
    if (mode_.save) model_.further_binaries.push_back({std::move(names), result.binary});
  }

  bool TakeFromCache(const ShardRequest& shard) {
    const bool found = toolchain_.cache.Read(shard.key, [&](ByteReader& in) { Accept(shard, GetCompileResult(in)); });
    if (found) diagnostics_.log.Info("Took {} from the cache in {}.", shard.what, TextOf(toolchain_.cache.folder));
    return found;
  }

  std::string CacheLabel(const std::string& what) const {
    const LoweredGraph& first = lowered_graphs_[0];
    return fmt::format("{} at {} for {}", what, DescribeShapes(first.subgraph->input_names, first.inputs),
                       target_.chip.Describe());
  }

  void CompileAndCache(const ShardRequest& shard) {
    const auto [i, stage] = shard.stages[0];
    CompileResult result =
        toolchain_.Compile(shard.request, {shard.what, staged_[i].program.stages[stage].largest_tensors});
    toolchain_.cache.Write(shard.key, CacheLabel(shard.what), [&](ByteWriter& out) { Put(out, result); });
    Accept(shard, std::move(result));
  }

  // Returns false if the compiler fails, now or by the cache's record. `segmentation_` then keeps the nodes at fault
  // apart.
  bool CompileOrBisect(const std::vector<ShardRequest>& shards) {
    // What ran out of time may compile under another limit, so the limit is part of the record's key.
    std::string identity = fmt::format("late refusals {}", toolchain_.settings.compile_timeout_s);
    size_t graphs = 0;
    for (const ShardRequest& shard : shards) {
      identity += " " + shard.key.Hex();
      graphs += shard.stages.size();
    }
    const Digest record = Hash(identity);
    try {
      for (const ShardRequest& shard : shards) {
        if (TakeFromCache(shard)) continue;
        if (toolchain_.cache.Read(record,
                                  [&](ByteReader& in) { segmentation_ = GetSegmentation(in, lowered_graphs_); }))
          return false;
        CompileAndCache(shard);
      }
      return true;
    } catch (const CompileFailure& failure) {
      if (std::ranges::any_of(lowered_graphs_, &LoweredGraph::is_adapted)) throw;
      diagnostics_.log.Warn("Compiling {} failed, so the nodes at fault are being sought. {}", what_, failure.what());
      for (size_t i = 0; i < lowered_graphs_.size(); ++i) {
        segmentation_[i] = Bisect(toolchain_, target_, lowered_graphs_[i], segmentation_[i], failure, graphs);
      }
    }
    toolchain_.cache.Write(record, "late refusals of " + CacheLabel(what_),
                           [&](ByteWriter& out) { PutSegmentation(out, segmentation_); });
    return false;
  }

  void CompileBinaries() {
    if (mode_.is_trial) {
      for (const ShardRequest& shard : MakeRequests())
        Accept(shard, toolchain_.Compile(shard.request, {"a trial of " + shard.what}));
      return;
    }
    if (CompileOrBisect(MakeRequests())) return;
    model_ = {};
    SplitAll();
    try {
      for (const ShardRequest& shard : MakeRequests()) {
        if (!TakeFromCache(shard)) CompileAndCache(shard);
      }
    } catch (const CompileFailure& failure) {
      Fail("Compiling {} for {} failed, although each part compiles alone. {}", what_, target_.Describe(),
           failure.what());
    }
  }

  const Toolchain& toolchain_;
  Device& device_;
  Diagnostics& diagnostics_;
  const Target& target_;
  std::vector<LoweredGraph>& lowered_graphs_;
  const CompileMode& mode_;
  std::string what_;  // names the graphs in messages
  Segmentation segmentation_;
  std::vector<StagedProgram> staged_;
  std::vector<std::vector<qnn::Events>> events_;  // for each lowered graph and stage
  CompiledModel model_;
};

}  // namespace

CompiledModel BuildModel(const Toolchain& toolchain, const Target& target, std::vector<LoweredGraph>& lowered_graphs,
                         const CompileMode& mode) {
  return lowered_graphs.empty() ? CompiledModel() : ModelBuilder(toolchain, target, lowered_graphs, mode).Run();
}

}  // namespace hb
