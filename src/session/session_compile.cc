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
std::shared_ptr<const onnx::Model> WithParkedWeights(onnx::Model model, SpillFile& parking) {
  for (onnx::ValueInfo& value : model.values) {
    if (!value.constant || value.constant->ready()) continue;
    const auto recipe = [read = parking.Store(value.constant->Read().view())](const std::vector<Blob>&) {
      return read();
    };
    value.constant = Constant::Lazy(value.constant->key(), value.constant->size(), recipe);
  }
  return std::make_shared<onnx::Model>(std::move(model));
}

bool AreSame(const Arguments& a, const Arguments& b) {
  return std::ranges::equal(
      a, b, [](const Argument& x, const Argument& y) { return x.type == y.type && x.value == y.value; });
}

}  // namespace

std::vector<Arguments> Session::DeclaredArguments(const Source& source) const {
  const size_t sets = crossings_.empty() ? 1 : std::max<size_t>(crossings_.begin()->second.samples.size(), 1);
  std::vector<Arguments> declared;
  for (size_t set = 0; set < sets; ++set) {
    Arguments arguments;
    bool may_be_stale = false;
    for (const int id : source.model->main.inputs) {
      const onnx::ValueInfo& input = source.model->values[id];
      const auto crossing = crossings_.find(input.name);
      const bool is_known = crossing != crossings_.end();
      if (is_known && set < crossing->second.samples.size() && crossing->second.samples[set]) {
        arguments.push_back(*crossing->second.samples[set]);
      } else if (const auto type = onnx::StaticType(input); type && !(is_known && crossing->second.is_baked)) {
        arguments.push_back({*type});
        may_be_stale = may_be_stale || !is_known || !crossing->second.is_fixed;
      } else if (setup_->options.context_enable) {
        Fail<InvalidArgument>(
            "No context model can be written: the shape of '{}', which enters {}, depends on the data. "
            "keep_on_cpu leaves the nodes that read it to ONNX Runtime.",
            input.name, source.name);
      } else {
        return {};
      }
    }
    // A model whose inputs were edited by hand often keeps its old sizes inside. A run will bring the true ones.
    if (may_be_stale && !setup_->options.context_enable && !CanImportAt(source, arguments, setup_->target().dialect()))
      return {};
    if (std::ranges::none_of(declared, [&](const Arguments& other) { return AreSame(other, arguments); })) {
      declared.push_back(std::move(arguments));
    }
  }
  return declared;
}

void Session::CompileSources(std::vector<Source>& sources, const std::vector<std::string>& node_names,
                             const Path& model_path, Compiled& compiled) {
  const Options& options = setup_->options;
  std::optional<ContextWriter> writer;
  if (options.context_enable) writer.emplace(*setup_, model_path);
  SpillFile parking;
  std::vector<std::vector<Arguments>> declared;
  std::vector<SavedPartition> saved;
  for (Source& source : sources) {
    const std::vector<Arguments>& own = declared.emplace_back(DeclaredArguments(source));
    std::vector<bool> baked;
    bool is_fixed = !own.empty();
    for (const int id : source.model->main.inputs) {
      const auto crossing = crossings_.find(source.model->values[id].name);
      baked.push_back(crossing != crossings_.end() && crossing->second.is_baked);
      is_fixed = is_fixed &&
                 (source.model->values[id].constant || (crossing != crossings_.end() && crossing->second.is_fixed));
    }
    Buckets buckets = BucketsOf(source, is_fixed ? BucketSizes() : buckets_);
    if (writer && !buckets.empty()) PrepareForSaving(buckets, source, own.back(), *setup_);
    saved.push_back({options.context_node_name_prefix + node_names[saved.size()], buckets});
    if (!is_fixed) source.model = WithParkedWeights(*source.model, parking);
    Source kept = source;
    if (is_fixed) kept.model = nullptr;
    compiled.partitions.push_back(partitions_
                                      .emplace_back(std::make_unique<Partition>(
                                          *setup_, std::move(kept), std::move(baked), std::move(buckets), open_on_ort_))
                                      .get());
  }
  TuningBudget budget(*setup_, declared);
  for (const Target& target : setup_->targets) {
    std::vector<Draft> drafts;
    std::vector<size_t> owners;
    for (size_t i = 0; i < sources.size(); ++i) {
      for (size_t set = 0; set < declared[i].size(); ++set) {
        // A node's name holds a hash of the model's path, which would spoil the cache's key.
        const std::string name = writer ? writer->GraphName(node_names[i], set) : fmt::format("graph{}", drafts.size());
        drafts.emplace_back(TunedDraft(sources[i], declared[i][set], target, *setup_, budget.Next())).graph_name = name;
        owners.push_back(i);
      }
    }
    const Purpose purpose = writer ? writer->PurposeFor(target) : Purpose{!options.enable_htp_prepare_only};
    const Built built = Build(*setup_, target, drafts, purpose);
    std::vector<SavedPartition> for_target = saved;
    for (size_t i = 0; i < owners.size(); ++i) {
      if (purpose.load) compiled.partitions[owners[i]]->Add(built.programs[i], built.context, built.cpu_context);
      if (writer) for_target[owners[i]].programs.push_back(built.programs[i]);
    }
    if (writer) writer->Add(target, built, std::move(for_target));
  }
  if (writer) compiled.context_nodes = writer->Finish();
  setup_->report.Write();
}

Session::Compiled Session::Compile(std::vector<Fused> graphs, const Path& model_path) {
  if (failure_ || refusal_) std::rethrow_exception(failure_ ? failure_ : refusal_);
  std::vector<Source> sources, contexts;
  std::vector<std::string> node_names;
  std::vector<bool> is_context;
  for (Fused& graph : graphs) {
    const onnx::Body& body = graph.model.main;
    compiled_nodes_ += body.nodes.size();
    is_context.push_back(body.nodes.size() == 1 && IsOurContextNode(body.nodes[0]));
    Source source{body.nodes.size() == 1
                      ? fmt::format("the graph of node '{}'", body.nodes[0].name)
                      : fmt::format("the graph of {} nodes up to '{}'", body.nodes.size(), body.nodes.back().name),
                  nullptr, NamesOf(graph.model, body.inputs), NamesOf(graph.model, body.outputs)};
    source.model = std::make_shared<onnx::Model>(std::move(graph.model));
    (is_context.back() ? contexts : sources).push_back(std::move(source));
    if (!is_context.back()) node_names.push_back(graph.name);
  }
  if (!contexts.empty() && setup_->options.context_enable) {
    Fail<InvalidArgument>(
        "No context model can be written: this model is one already. Remove ep.context_enable to load it.");
  }
  Compiled fresh, compiled;
  std::vector<std::unique_ptr<Partition>> loaded = LoadContexts(*setup_, contexts, model_path);
  if (!sources.empty()) CompileSources(sources, node_names, model_path, fresh);
  for (size_t next_loaded = 0, next_fresh = 0; const bool was_loaded : is_context) {
    compiled.partitions.push_back(was_loaded ? partitions_.emplace_back(std::move(loaded[next_loaded++])).get()
                                             : fresh.partitions[next_fresh++]);
  }
  compiled.context_nodes = std::move(fresh.context_nodes);
  return compiled;
}

}  // namespace hb
