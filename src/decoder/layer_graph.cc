#include "decoder/layer_graph.h"

#include <algorithm>

#include "ir/attention.h"

namespace hb::decoder {
namespace {

// The operands of one attention, in float32. The new rows are null for a cache that has none.
struct CachedOperands {
  Value queries, cached_keys, cached_values, keys, values;
  Values mask;
};

Value AttendInPlace(const Attention& attention, const CachedOperands& x) {
  return CachedAttention({.queries = x.queries,
                          .cached_keys = x.cached_keys,
                          .cached_values = x.cached_values,
                          .extents = x.mask[0],
                          .starts = x.mask[1],
                          .spans = x.mask[2],
                          .bias = x.mask.size() > 3 ? x.mask[3] : Value(),
                          .keys = x.keys,
                          .values = x.values,
                          .scale = attention.scale,
                          .softcap = attention.softcap,
                          .zero_if_hidden = attention.mask.zero_if_hidden});
}

// Repeating a cache for each query head would cost the NPU ten times as much as the attention, so the heads of a group
// are rows of one product. For one token it is cheaper to join the scores than the caches.
Value AttendToMirror(const Attention& attention, const CachedOperands& x, const GraphKey& key) {
  const int64_t groups = x.cached_values.dim(1), rows = x.cached_values.dim(2);
  const double scale = attention.scale / (attention.softcap > 0 ? attention.softcap : 1);
  Value queries = scale == 1 ? x.queries : x.queries * scale;
  queries = Reshape(queries, {key.batch, groups, attention.mask.heads / groups * key.tokens, x.queries.dim(3)});
  if (MayMuteQueries(attention.mask, key)) queries = queries * x.mask[1];

  const bool joins_caches = x.keys && key.tokens > 1, joins_scores = x.keys && !joins_caches;
  Value scores =
      MatMul(queries, joins_caches ? Concat({x.cached_keys, Transpose(x.keys, {0, 1, 3, 2})}, 3) : x.cached_keys);
  if (joins_scores) scores = Concat({scores, MatMul(queries, x.keys, false, true)}, 3);
  if (attention.softcap > 0) scores = Tanh(scores) * attention.softcap;
  const Value weights = Softmax(scores + x.mask[0], 3);

  const Value result =
      joins_scores ? MatMul(Slice(weights, 3, 0, rows), x.cached_values) + Slice(weights, 3, rows, rows + 1) * x.values
                   : MatMul(weights, joins_caches ? Concat({x.cached_values, x.values}, 2) : x.cached_values);
  return MayMuteResult(attention.mask, key) ? result * x.mask.back() : result;
}

// Copies the layers into a graph with the inputs of ports.h.
class LayerCopier {
 public:
  LayerCopier(const Form& form, const GraphKey& key, const Layers& layers)
      : form_(form),
        key_(key),
        layers_(layers),
        attentions_(FindAttentions(layers, key.batch)),
        copies_(layers.graph->size()) {
    graph_->origin_names = layers.graph->origin_names;
    for (int index = 0; const TensorType& type : InputTypes(form, key)) inputs_.push_back(graph_->Input(index++, type));
    const size_t growing = std::ranges::count_if(form.caches, &Cache::grows);
    added_.assign(layers.graph->outputs.end() - growing, layers.graph->outputs.end());
  }

  std::unique_ptr<Graph> Run() {
    for (Value output : layers_.graph->outputs) {
      CopyWithOperands(output);
      graph_->outputs.push_back(copies_[output->id]);
    }
    const auto fits = [](Value output, const TensorType& type) {
      return output.dtype() == type.dtype && output.shape() == type.shape;
    };
    if (!std::ranges::equal(graph_->outputs, OutputTypes(form_, key_), fits)) RefuseOtherForm();
    return std::move(graph_);
  }

 private:
  [[noreturn]] void RefuseOtherForm() const { Refuse("its layers have another form for {}", key_.Describe()); }

  const Attention* AttentionAt(Value node) const {
    const auto found =
        node.is(Op::kMatMul) ? std::ranges::find(attentions_, node, &Attention::result) : attentions_.end();
    return found == attentions_.end() ? nullptr : &*found;
  }

  Values OperandsIn(Value node) const {
    const Attention* attention = AttentionAt(node);
    if (!attention) return node->inputs;
    if (!form_.caches[attention->keys].grows()) return {attention->queries};
    return {attention->queries, added_[attention->keys], added_[attention->values]};
  }

  void CopyWithOperands(Value root) {
    for (Values pending{root}; !pending.empty();) {
      const Value node = pending.back();
      Values operands = OperandsIn(node);
      const size_t waiting = pending.size();
      for (Value& operand : operands) {
        if (!copies_[operand->id]) pending.push_back(operand);
        operand = copies_[operand->id];
      }
      if (pending.size() > waiting) continue;
      pending.pop_back();
      if (!copies_[node->id]) copies_[node->id] = Copy(node, std::move(operands));
    }
  }

  Value Copy(Value node, Values operands) {
    if (node.is_constant()) return graph_->Const(node.type(), node->constant);
    if (node.is(Op::kInput)) {
      const size_t place =
          std::ranges::find(form_.feeds, layers_.HostResultOf(node), &Feed::result) - form_.feeds.begin();
      if (place == form_.feeds.size() || inputs_[place].shape() != node.shape()) RefuseOtherForm();
      return node.quant() ? Reinterpret(inputs_[place], node.type()) : inputs_[place];
    }
    const Attention* attention = AttentionAt(node);
    graph_->current_origins = attention ? attention->origins : node->origins;
    if (attention) return Reshape(Cast(Attend(*attention, operands), node.dtype()), node.shape());
    if (layers_.IsSteered(node, kOnCacheLength)) RefuseOtherForm();
    return graph_->Add(node.op(), std::move(operands), node.attrs(), node.type());
  }

  Value Attend(const Attention& attention, const Values& operands) {
    const std::optional<size_t> mask = PlaceOfMask(form_, attention);
    if (!mask) RefuseOtherForm();
    const auto wide = [](Value x) { return Cast(x, DType::kFloat32); };
    const size_t first_cache = form_.feeds.size();
    CachedOperands x{Reshape(wide(operands[0]), {key_.batch, attention.mask.heads, key_.tokens, operands[0].dim(-1)}),
                     wide(inputs_[first_cache + attention.keys]), wide(inputs_[first_cache + attention.values])};
    if (operands.size() > 1) std::tie(x.keys, x.values) = std::pair(wide(operands[1]), wide(operands[2]));

    size_t place = first_cache + form_.caches.size();
    for (size_t i = 0; i < *mask; ++i) place += MaskTypes(form_, form_.masks[i], key_).size();
    for (const TensorType& type : MaskTypes(form_, form_.masks[*mask], key_)) {
      const Value input = inputs_[place++];
      x.mask.push_back(IsFloat(type.dtype) ? wide(input) : input);
    }
    return key_.storage == Storage::kInPlace ? AttendInPlace(attention, x) : AttendToMirror(attention, x, key_);
  }

  const Form& form_;
  const GraphKey key_;
  const Layers& layers_;
  const std::vector<Attention> attentions_;
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Values inputs_;
  Values added_;   // the new rows of each cache that grows, in the layers' own graph
  Values copies_;  // by the id there
};

std::string NameOfFeed(const Form& form, const HostResult& result) {
  const std::string& name = form.host.values[result.value].name;
  return result.role == Role::kNone ? name : name + (result.role == Role::kCosines ? ".cosines" : ".sines");
}

}  // namespace

LayerGraph DescribeLayerGraph(const Form& form, const GraphKey& key, const std::string& name) {
  LayerGraph graph{{fmt::format("{} ({})", name, key.Describe())}};
  graph.subgraph.name_tells_sizes = true;
  for (TensorType& type : InputTypes(form, key)) graph.inputs.push_back({std::move(type)});
  std::vector<std::string>& names = graph.subgraph.input_names;
  for (const Feed& feed : form.feeds) names.push_back(NameOfFeed(form, feed.result));
  for (const Cache& cache : form.caches) names.push_back(form.host.values[form.host.main.inputs[cache.input]].name);
  while (names.size() < graph.inputs.size()) names.push_back(fmt::format("{}{}", kFeedPrefix, names.size()));
  return graph;
}

LayerGraph BuildLayerGraph(const Decoder& decoder, const GraphKey& key, const std::string& name, Dialect dialect) {
  const Analysis& analysis = decoder.analysis;
  const Form& form = decoder.form;
  Lengths lengths = analysis.samples.lengths[0];
  std::tie(lengths.batch, lengths.tokens) = std::pair(key.batch, key.tokens);
  const std::shared_ptr<Graph> built = LayerCopier(form, key, ImportLayers(analysis, lengths, dialect)).Run();

  LayerGraph graph = DescribeLayerGraph(form, key, name);
  Subgraph& subgraph = graph.subgraph;
  subgraph.model = analysis.model;
  subgraph.padded_graph = CopierOf(built);
  const auto add_output = [&](size_t place) {
    subgraph.output_names.push_back(analysis.model->values[analysis.model->main.outputs[place]].name);
  };
  for (size_t place = 0; place < form.outputs.size(); ++place) {
    if (form.outputs[place].source == Output::Source::kLayers) add_output(place);
  }
  for (const Cache& cache : form.caches) {
    if (cache.grows()) add_output(cache.output);
  }
  if (key.storage == Storage::kInPlace) return graph;
  Graph scratch;
  for (const Mask& mask : form.masks) {
    for (double value = 0; const TensorType& type : MaskTypes(form, mask, key))
      subgraph.full_feeds.push_back(Full(scratch, type, std::exchange(value, 1))->constant->Read());
  }
  return graph;
}

}  // namespace hb::decoder
