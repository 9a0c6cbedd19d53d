#include "decoder/recognition.h"

#include <algorithm>

#include "decoder/branch.h"
#include "decoder/token_axis.h"

namespace hb::decoder {
namespace {

// Whether the new rows of the two go to the same places, and they have as many rows and groups.
bool AreWrittenAlike(const Form& form, const Cache& a, const Cache& b) {
  return a.IsWrittenLike(b) && form.inputs[a.input].sizes[1] == form.inputs[b.input].sizes[1];
}

Mask SharedMask(const Form& form, Mask mask) {
  const Cache& own = form.caches[mask.cache];
  for (mask.cache = 0; !AreWrittenAlike(form, form.caches[mask.cache], own);) ++mask.cache;
  return mask;
}

void DescribeCaches(const Analysis& analysis, Form& form) {
  constexpr size_t kWriteIndices = 2, kTotalLength = 6;
  form.caches = analysis.caches.list;
  for (size_t i = 0; Cache & cache : form.caches) {
    const onnx::Node& node = analysis.model->main.nodes[analysis.caches.readers[i++]];
    const auto operand = [&](size_t place) {
      const int id = place < node.inputs.size() ? node.inputs[place] : -1;
      if (id >= 0 && (analysis.dependences.of_values[id] & kOnLayers))
        Refuse("the layers compute where '{}' writes", node.name);
      return HostResult{id < 0 ? id : analysis.same_as[id]};
    };
    if (cache.growth == Growth::kScattered) cache.starts = operand(kWriteIndices);
    if (cache.growth != Growth::kGrouped && cache.growth != Growth::kWindowed) continue;
    cache.starts = {analysis.same_as[node.outputs[0]], Role::kStarts};
    if (cache.growth == Growth::kGrouped) cache.total = operand(kTotalLength);
    // Its rows are not those that the samples show.
    const int present = analysis.model->main.outputs[cache.output];
    for (const onnx::Node& reader : analysis.model->main.nodes) {
      if (std::ranges::count(reader.inputs, present) > 0)
        Refuse("'{}' reads the cache of '{}'", reader.name, node.name);
    }
  }
}

void DescribeOutputs(const Analysis& analysis, Form& form) {
  using enum Output::Source;
  const onnx::Body& body = analysis.model->main;
  for (size_t place = 0; place < body.outputs.size(); ++place) {
    const int id = body.outputs[place];
    const auto input = std::ranges::find(body.inputs, id);
    if (LayersGive(analysis, place)) {
      if (!form.outputs.emplace_back(Output{kLayers, 0, analysis.samples.TypeOf(*analysis.model, id)}).type.IsByToken())
        Refuse("the output '{}' has the length of a cache", analysis.model->values[id].name);
    } else if (input != body.inputs.end()) {
      form.outputs.push_back({kInput, static_cast<int32_t>(input - body.inputs.begin())});
    } else {
      form.outputs.push_back({analysis.dependences.of_values[id] & kOnLayers ? kCache : kHost, analysis.same_as[id]});
    }
  }
}

// The inputs of the layers that are left once the attentions are taken out. Throws if a cache or its length shows
// anywhere else.
Values InputsBesideAttentions(const Layers& layers, const std::vector<Attention>& attentions) {
  const Graph& graph = *layers.graph;
  Values inputs, pending = graph.outputs;
  for (std::vector<bool> is_seen(graph.size()); !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if (is_seen[node->id]) continue;
    is_seen[node->id] = true;
    const auto attention = std::ranges::find(attentions, node, &Attention::result);
    if (attention != attentions.end()) {
      pending.push_back(attention->queries);
      continue;
    }
    const auto is_cache = [&](Value value) { return value.is(Op::kInput) && !layers.HostResultOf(value); };
    if (is_cache(node)) Refuse("a cache is returned twice");
    if (layers.IsSteered(node, kOnCacheLength) || std::ranges::any_of(node->inputs, is_cache) ||
        node.is(Op::kWindowSoftmax))
      Refuse("'{}' is no part of an attention of a known form, yet needs a cache or its length", graph.NameOf(node));
    if (node.is(Op::kInput)) inputs.push_back(node);
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return inputs;
}

struct SampledLayers {
  SampledLayers(const Analysis& analysis, const Lengths& lengths)
      : layers(ImportLayers(analysis, lengths, Dialect::kQnn)), attentions(FindAttentions(layers, lengths.batch)) {
    for (Value input : InputsBesideAttentions(layers, attentions)) feeds[layers.HostResultOf(input)] = input.type();
  }

  Layers layers;
  std::vector<Attention> attentions;
  std::map<HostResult, TensorType> feeds;
};

void DescribeAttentions(const Analysis& analysis, const std::vector<Attention>& attentions, Form& form) {
  for (const Attention& attention : attentions) form.caches[attention.keys].holds_keys = true;
  for (const Attention& attention : attentions) {
    const Cache &keys = form.caches[attention.keys], &values = form.caches[attention.values];
    if (values.holds_keys || !AreWrittenAlike(form, keys, values))
      Refuse("the keys and the values of '{}' are not cached alike",
             (*analysis.model->node_names)[attention.origins[0]]);
    if (!PlaceOfMask(form, attention)) form.masks.push_back(SharedMask(form, attention.mask));
  }
}

void DescribeLayers(const Analysis& analysis, Form& form) {
  const std::array<Lengths, 2>& lengths = analysis.samples.lengths;
  const SampledLayers first(analysis, lengths[0]), second(analysis, lengths[1]);
  DescribeAttentions(analysis, first.attentions, form);
  for (const auto& [result, type] : first.feeds) {
    const auto other = second.feeds.find(result);
    const std::optional<OpenType> open =
        other == second.feeds.end() ? std::nullopt : FitType(type.dtype, {type.shape, other->second.shape}, lengths);
    if (!open || !open->IsByToken())
      Refuse("the layers read '{}', whose size follows the text", analysis.model->values[result.value].name);
    form.feeds.push_back({result, *open});
  }
  form.is_divisible = KeepsTokensApart(first.layers, first.attentions, form, lengths[0]) &&
                      KeepsTokensApart(second.layers, second.attentions, form, lengths[1]);
}

std::vector<int> WantedOfHost(const Form& form) {
  std::vector<int> ids;
  for (const Cache& cache : form.caches) ids.insert(ids.end(), {cache.starts.value, cache.total.value});
  for (const Mask& mask : form.masks) {
    ids.insert(ids.end(), {mask.first.value, mask.last.value});
    for (const Term& term : mask.terms) ids.push_back(term.tensor.value);
  }
  for (const Feed& feed : form.feeds) ids.push_back(feed.result.value);
  for (const Output& output : form.outputs) ids.push_back(output.source == Output::Source::kHost ? output.index : -1);
  std::erase(ids, -1);
  return ids;
}

}  // namespace

std::optional<size_t> PlaceOfMask(const Form& form, const Attention& attention) {
  const auto found = std::ranges::find(form.masks, SharedMask(form, attention.mask));
  return found == form.masks.end() ? std::nullopt : std::optional<size_t>(found - form.masks.begin());
}

std::shared_ptr<const Decoder> Recognize(const onnx::Model& whole, bool is_on) {
  if (!MayHaveCaches(whole)) return nullptr;
  onnx::Model model = Flatten(whole, is_on);
  FoundCaches caches = FindCaches(model);
  if (caches.list.empty()) return nullptr;
  auto decoder = std::make_shared<Decoder>();
  Analysis& analysis = decoder->analysis;
  analysis = {std::make_shared<const onnx::Model>(std::move(model)), std::move(caches)};
  analysis.samples = TakeSamples(*analysis.model, analysis.caches);
  analysis.dependences = FindDependences(*analysis.model, analysis.caches, analysis.samples);
  HostModel host = MakeHostModel(*analysis.model, analysis.samples, analysis.dependences);
  analysis.same_as = std::move(host.same_as);
  analysis.samples.folded = {};

  Form& form = decoder->form;
  form = {.host = std::move(host.model), .stand_ins = std::move(host.stand_ins)};
  for (const int id : analysis.model->main.inputs) form.inputs.push_back(analysis.samples.TypeOf(*analysis.model, id));
  DescribeCaches(analysis, form);
  DescribeOutputs(analysis, form);
  DescribeLayers(analysis, form);
  Prune(form.host, WantedOfHost(form));
  return decoder;
}

}  // namespace hb::decoder
