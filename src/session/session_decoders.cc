// The part of the session that opens decoders, saves them in a context model, and loads them from one.
#include <algorithm>

#include "decoder/layer_graph.h"
#include "decoder/saved.h"
#include "session/session.h"

namespace hb {
namespace {

decoder::Storage MirrorFor(const Target& target) {
  return target.computes_in_fp16() ? decoder::Storage::kHalf : decoder::Storage::kFloat;
}

// The graphs that a context model holds. An encoder-decoder reads its prompt with another model, so it needs no chunks.
std::vector<decoder::GraphKey> KeysToSave(const decoder::Form& form, decoder::DeclaredCapacities sizes,
                                          const Target& target) {
  const decoder::Cache& last = form.caches.back();
  if (sizes.cache.empty())
    Fail<InvalidArgument>("No context model can be written: decoder_sizes names no capacity of the cache.");
  if (last.grows() && !sizes.source.empty())
    Fail<InvalidArgument>(
        "No context model can be written: decoder_sizes names a source, but the model has no encoder's cache.");
  const decoder::Size source = form.inputs[last.input].sizes[2];
  if (!last.grows() && sizes.source.empty() && source.FollowsCache()) {
    Fail<InvalidArgument>(
        "No context model can be written: the length of the encoder's output is open. Add it to the capacities, as in "
        "'448;source:1500'.");
  }
  if (sizes.source.empty()) sizes.source = {last.grows() ? 0 : source.factor};
  if (sizes.batch.empty()) sizes.batch = {decoder::LeastBatch(form)};

  std::vector<decoder::GraphKey> keys;
  for (const int64_t batch : sizes.batch) {
    for (const int64_t capacity : sizes.cache) {
      for (const int64_t rows : sizes.source) {
        if (form.is_divisible && last.grows())
          keys.push_back({batch, decoder::kChunk, capacity, rows, MirrorFor(target)});
        keys.push_back({batch, 1, capacity, rows, MirrorFor(target)});
      }
    }
  }
  return keys;
}

}  // namespace

// A user who names buckets has chosen how the model is padded. A chip without floats cannot run our attention.
FoundDecoder Session::DecoderIn(const Subgraph& subgraph) const {
  if (!subgraph.model || !buckets_.empty() || !parts_->device.target().capabilities.has_floats) return {};
  return FindDecoder(subgraph);
}

std::unique_ptr<DecoderPartition> Session::OpenDecoder(const Subgraph& subgraph, FoundDecoder found, size_t most_kept) {
  const Target& target = parts_->device.target();
  if (!found.decoder && !found.obstacle.empty()) {
    TellOfPlainCompile(
        target, parts_->diagnostics,
        fmt::format("{} has a cache of keys and values, but is compiled by its shapes and not as a decoder: {}.",
                    subgraph.name, found.obstacle));
  }
  if (!found.decoder || options_.enable_htp_prepare_only) return nullptr;
  // run_timeout_s may copy a graph's inputs at their declared sizes, so with it none is read in place.
  const bool in_place = target.dialect() == Dialect::kOwnCpu && parts_->settings.run.run_timeout_s <= 0;
  has_decoder_ = true;
  return std::make_unique<DecoderPartition>(
      subgraph.name, std::move(found), CompilerFor(target),
      DecoderSettings{target, decoder_sizes_, MirrorFor(target), in_place, most_kept}, parts_->diagnostics);
}

void Session::WarnOfIdleDecoderSizes() {
  if (options_.decoder_sizes.empty() || options_.context_enable) return;
  if (!has_decoder_) {
    parts_->diagnostics.WarnOnce("decoder_sizes has no effect, since no part of this model is compiled as a decoder.");
  } else if (parts_->device.target().dialect() == Dialect::kOwnCpu) {
    parts_->diagnostics.WarnOnce("decoder_sizes has no effect on our CPU backend, where one plan serves every length.");
  } else if (!decoder_sizes_.batch.empty()) {
    parts_->diagnostics.WarnOnce("The batch in decoder_sizes has an effect only on a context model.");
  }
}

Session::Compiled Session::SaveDecoders(const std::vector<Subgraph>& subgraphs,
                                        const std::vector<std::string>& node_names, ContextWriter& writer) {
  Compiled compiled;
  std::vector<FoundDecoder> found;
  for (const Subgraph& subgraph : subgraphs) {
    if (!found.emplace_back(DecoderIn(subgraph)).decoder) {
      Fail<InvalidArgument>(
          "No context model can be written: decoder_sizes is given, but {} cannot be compiled as a decoder: {}. The "
          "options shapes and shape_buckets save other models.",
          subgraph.name,
          found.back().obstacle.empty() ? "it has no cache that grows, or the chip has no floats"
                                        : found.back().obstacle);
    }
    const decoder::Form& form = found.back().decoder->form;
    if (!form.is_divisible && form.caches.back().grows()) {
      parts_->diagnostics.WarnOnce(fmt::format(
          "{} cannot read a prompt in chunks, so the context model takes one token in each run.", subgraph.name));
    }
    compiled.partitions.push_back(&AddPartition(subgraph, boundary_.Specialized(subgraph), found.back()));
  }

  for (const Target& target : parts_->device.targets) {
    std::vector<SavedPartition> saved;
    std::deque<decoder::LayerGraph> layers;
    std::vector<std::pair<size_t, decoder::GraphKey>> owners;
    std::vector<Specialization> graphs;
    std::vector<std::vector<SlotGuard>> input_limits;
    for (size_t i = 0; i < subgraphs.size(); ++i) {
      const decoder::Decoder& decoder = *found[i].decoder;
      const std::vector<decoder::GraphKey> keys = KeysToSave(decoder.form, decoder_sizes_, target);
      saved.push_back(
          {.name = options_.context_node_name_prefix + node_names[i], .decoder = SaveDecoder(decoder.form, keys)});
      for (size_t set = 0; const decoder::GraphKey& key : keys) {
        const auto& [subgraph, inputs] =
            layers.emplace_back(BuildLayerGraph(decoder, key, subgraphs[i].name, target.dialect()));
        Specialization& graph =
            graphs.emplace_back(Specialization{&subgraph, inputs, writer.GraphName(node_names[i], set++)});
        SavingPlan plan = parts_->loader.PlanForSaving(graph, target);
        graph.placement = std::move(plan.placement);
        input_limits.push_back(std::move(plan.input_limits));
        owners.emplace_back(i, key);
      }
    }
    const CompileMode mode = writer.ModeFor(target);
    TuningBudget budget{target.is_tunable ? options_.tune_s : 0, graphs.size()};
    const CompiledModel model = parts_->loader.Compile(graphs, target, mode, &budget);
    for (size_t place = 0; place < graphs.size(); ++place) {
      const auto& [i, key] = owners[place];
      Program& program = saved[i].programs.emplace_back(model.graphs[place].staged.program);
      std::ranges::copy(input_limits[place], std::back_inserter(program.guards));
      if (mode.load)
        compiled.partitions[i]->decoder()->Add(
            key, parts_->loader.Load(layers[place].subgraph, model.graphs[place], model.contexts));
    }
    writer.Add(target, model, std::move(saved));
  }
  compiled.context_nodes = writer.Finish();
  parts_->report.Write();
  return compiled;
}

Partition& Session::LoadDecoder(Subgraph subgraph, const LoadedPartition& loaded) {
  const SavedPartition& saved = loaded.saved;
  const auto stored =
      std::make_shared<const decoder::SavedDecoder>(decoder::ReadDecoder(saved.decoder, saved.programs));
  if (stored->form.inputs.size() != subgraph.input_names.size() ||
      stored->form.outputs.size() != subgraph.output_names.size())
    Fail<InvalidBinary>("its decoder has other inputs or outputs than its node");
  DecoderSettings settings{parts_->device.target(), {}, stored->keys[0].storage, false, 0};
  for (const decoder::GraphKey& key : stored->keys) {
    settings.capacities.cache.push_back(key.capacity);
    settings.capacities.source.push_back(key.source_capacity);
  }
  std::ranges::sort(settings.capacities.cache);
  std::ranges::sort(settings.capacities.source);

  NewShapes new_shapes{};
  new_shapes.decoder = std::make_unique<DecoderPartition>(
      subgraph.name, std::shared_ptr<const decoder::Form>(stored, &stored->form), settings, parts_->diagnostics);
  std::vector<LoadedProgram> programs;
  for (size_t i = 0; const decoder::GraphKey& key : stored->keys) {
    programs.push_back({&saved.programs[i], true, fmt::format("{}, in a batch of {}", key.Describe(), key.batch)});
    const Subgraph layers = DescribeLayerGraph(stored->form, key, subgraph.name).subgraph;
    new_shapes.decoder->Add(key, parts_->loader.Load(layers, saved.programs[i++], loaded.contexts));
  }
  parts_->report.AddContext(subgraph, loaded.chips, programs);
  subgraph.model = nullptr;
  return *partitions_.emplace_back(
      std::make_unique<Partition>(std::move(subgraph), std::move(new_shapes), parts_->diagnostics));
}

}  // namespace hb
