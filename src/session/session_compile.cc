// The session's Compile: from fused graphs to partitions that run.
#include "base/spill_file.h"
#include "compile/tune/search.h"
#include "session/session.h"

namespace hb {
namespace {

std::vector<std::string> NamesOf(const onnx::Model& model, const std::vector<int>& ids) {
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const int id : ids) names.push_back(model.values[id].name);
  return names;
}

// ONNX Runtime frees its weights after Compile. A dynamic graph needs them again only for a shape that packs them
// another way, so they wait on disk, and the backend's copy is the only one in memory.
std::shared_ptr<const onnx::Model> WithSpilledWeights(onnx::Model model, SpillFile& spill_file) {
  for (onnx::ValueInfo& value : model.values) {
    if (!value.constant || value.constant->ready()) continue;
    const auto generate = [read = spill_file.Store(value.constant->Read().view())](const std::vector<Blob>&) {
      return read();
    };
    value.constant = Constant::Lazy(value.constant->key(), value.constant->size(), generate);
  }
  return std::make_shared<onnx::Model>(std::move(model));
}

bool AreSame(const InputSpecs& a, const InputSpecs& b) {
  return std::ranges::equal(
      a, b, [](const InputSpec& x, const InputSpec& y) { return x.type == y.type && x.value == y.value; });
}

}  // namespace

std::vector<InputSpecs> Session::DeclaredSpecs(const Subgraph& subgraph) const {
  const size_t sets =
      boundary_values_.empty() ? 1 : std::max<size_t>(boundary_values_.begin()->second.samples.size(), 1);
  std::vector<InputSpecs> declared;
  for (size_t set = 0; set < sets; ++set) {
    InputSpecs specs;
    bool may_be_stale = false;
    for (const int id : subgraph.model->main.inputs) {
      const onnx::ValueInfo& input = subgraph.model->values[id];
      const auto boundary = boundary_values_.find(input.name);
      const bool is_known = boundary != boundary_values_.end();
      if (is_known && set < boundary->second.samples.size() && boundary->second.samples[set]) {
        specs.push_back(*boundary->second.samples[set]);
      } else if (const auto type = onnx::StaticType(input); type && !(is_known && boundary->second.is_specialized)) {
        specs.push_back({*type});
        may_be_stale = may_be_stale || !is_known || !boundary->second.is_fixed;
      } else if (setup_->options.context_enable) {
        Fail<InvalidArgument>(
            "No context model can be written: the shape of '{}', which enters {}, depends on the data. "
            "keep_on_cpu leaves the nodes that read it to ONNX Runtime.",
            input.name, subgraph.name);
      } else {
        return {};
      }
    }
    // A model whose inputs were edited by hand often keeps its old sizes inside. A run will bring the true ones.
    if (may_be_stale && !setup_->options.context_enable && !CanImportAt(subgraph, specs, setup_->target().dialect()))
      return {};
    if (std::ranges::none_of(declared, [&](const InputSpecs& other) { return AreSame(other, specs); })) {
      declared.push_back(std::move(specs));
    }
  }
  return declared;
}

void Session::CompileSubgraphs(std::vector<Subgraph>& sources, const std::vector<std::string>& node_names,
                               const Path& model_path, Compiled& compiled) {
  const Options& options = setup_->options;
  std::optional<ContextWriter> writer;
  if (options.context_enable) writer.emplace(*setup_, model_path);
  SpillFile spill_file;
  std::vector<std::vector<InputSpecs>> declared;
  std::vector<SavedPartition> saved;
  for (Subgraph& subgraph : sources) {
    const std::vector<InputSpecs>& own = declared.emplace_back(DeclaredSpecs(subgraph));
    std::vector<bool> specialized;
    bool is_fixed = !own.empty();
    for (const int id : subgraph.model->main.inputs) {
      const auto boundary = boundary_values_.find(subgraph.model->values[id].name);
      specialized.push_back(boundary != boundary_values_.end() && boundary->second.is_specialized);
      is_fixed = is_fixed && (subgraph.model->values[id].constant ||
                              (boundary != boundary_values_.end() && boundary->second.is_fixed));
    }
    Buckets buckets = BucketsOf(subgraph, is_fixed ? BucketSizes() : buckets_);
    if (writer && !buckets.empty()) PrepareForSaving(buckets, subgraph, own.back(), *setup_);
    saved.push_back({options.context_node_name_prefix + node_names[saved.size()], buckets});
    if (!is_fixed) subgraph.model = WithSpilledWeights(*subgraph.model, spill_file);
    Subgraph kept = subgraph;
    if (is_fixed) kept.model = nullptr;
    compiled.partitions.push_back(
        partitions_
            .emplace_back(std::make_unique<Partition>(*setup_, std::move(kept), std::move(specialized),
                                                      std::move(buckets), open_on_ort_))
            .get());
  }
  TuningBudget budget(*setup_, declared);
  for (const Target& target : setup_->targets) {
    std::vector<LoweredGraph> lowered_graphs;
    std::vector<size_t> owners;
    for (size_t i = 0; i < sources.size(); ++i) {
      for (size_t set = 0; set < declared[i].size(); ++set) {
        // A node's name holds a hash of the model's path, which would spoil the cache's key.
        const std::string name =
            writer ? writer->GraphName(node_names[i], set) : fmt::format("graph{}", lowered_graphs.size());
        lowered_graphs.emplace_back(LowerTuned(sources[i], declared[i][set], target, *setup_, budget.Next()))
            .graph_name = name;
        owners.push_back(i);
      }
    }
    const CompileMode mode = writer ? writer->ModeFor(target) : CompileMode{!options.enable_htp_prepare_only};
    const CompiledModel model = Build(*setup_, target, lowered_graphs, mode);
    std::vector<SavedPartition> for_target = saved;
    for (size_t i = 0; i < owners.size(); ++i) {
      if (mode.load) compiled.partitions[owners[i]]->Add(model.programs[i], model.context, model.cpu_context);
      if (writer) for_target[owners[i]].programs.push_back(model.programs[i]);
    }
    if (writer) writer->Add(target, model, std::move(for_target));
  }
  if (writer) compiled.context_nodes = writer->Finish();
  setup_->report.Write();
}

Session::Compiled Session::Compile(std::vector<Fused> graphs, const Path& model_path) {
  if (failure_ || refusal_) std::rethrow_exception(failure_ ? failure_ : refusal_);
  std::vector<Subgraph> sources, contexts;
  std::vector<std::string> node_names;
  std::vector<bool> is_context;
  for (Fused& graph : graphs) {
    const onnx::Body& body = graph.model.main;
    compiled_nodes_ += body.nodes.size();
    is_context.push_back(body.nodes.size() == 1 && IsOurContextNode(body.nodes[0]));
    Subgraph subgraph{body.nodes.size() == 1
                          ? fmt::format("the graph of node '{}'", body.nodes[0].name)
                          : fmt::format("the graph of {} nodes up to '{}'", body.nodes.size(), body.nodes.back().name),
                      nullptr, NamesOf(graph.model, body.inputs), NamesOf(graph.model, body.outputs)};
    subgraph.model = std::make_shared<onnx::Model>(std::move(graph.model));
    (is_context.back() ? contexts : sources).push_back(std::move(subgraph));
    if (!is_context.back()) node_names.push_back(graph.name);
  }
  if (!contexts.empty() && setup_->options.context_enable) {
    Fail<InvalidArgument>(
        "No context model can be written: this model is one already. Remove ep.context_enable to load it.");
  }
  Compiled fresh, compiled;
  std::vector<std::unique_ptr<Partition>> loaded = LoadContexts(*setup_, contexts, model_path);
  if (!sources.empty()) CompileSubgraphs(sources, node_names, model_path, fresh);
  for (size_t next_loaded = 0, next_fresh = 0; const bool was_loaded : is_context) {
    compiled.partitions.push_back(was_loaded ? partitions_.emplace_back(std::move(loaded[next_loaded++])).get()
                                             : fresh.partitions[next_fresh++]);
  }
  compiled.context_nodes = std::move(fresh.context_nodes);
  return compiled;
}

}  // namespace hb
