#include "decoder/samples.h"

#include <algorithm>

#include "ir/work.h"

namespace hb::decoder {
namespace {

constexpr Size kBatchSize{1, Length::kNone, true};

// An open dimension of the inputs that are no caches, and what it may count, the likeliest first.
struct Unknown {
  std::string name;
  std::vector<Size> choices;
  std::vector<std::pair<size_t, size_t>> places;  // an input, and its axis
  size_t chosen = 0;
};

// The whole model, imported at one set of lengths.
struct SampleImport {
  SampleImport(const onnx::Model& model, const FoundCaches& caches, const std::vector<OpenType>& inputs,
               const Lengths& lengths)
      : scope(model, graph, Dialect::kQnn), added(caches.list.size()) {
    const auto append = [&](int id, Value cache, Value rows) {
      const TensorType type = caches.TypeAfter(id, cache, rows);
      if (rows.dim(0) != lengths.batch || rows.dim(2) != lengths.tokens || rows.dtype() != cache.dtype())
        Fail<ShapeMismatch>("it does not add a row to its cache for each token");
      added[caches.by_value.at(id)] = rows.shape();
      return graph.Input(0, type);
    };
    const onnx::Decoding decoding{[](Role, Value value) { return value; }, append};
    for (size_t place = 0; place < inputs.size(); ++place) {
      const int id = model.main.inputs[place];
      if (!model.values[id].constant) scope.Bind(id, graph.Input(0, inputs[place].At(lengths)));
    }
    for (int index = 0; const onnx::Node& node : model.main.nodes) {
      graph.current_origins.assign(1, index++);
      try {
        caches.ImportNode(scope, node, decoding);
      } catch (const InvalidArgument& error) {
        Fail<ShapeMismatch>("node '{}' ({}) fits none of the sizes that were tried: {}", node.name, node.op,
                            error.what());
      } catch (const Unsupported& refusal) {
        Refuse("node '{}' ({}): {}", node.name, node.op, refusal.what());
      }
    }
  }

  Graph graph;
  onnx::Scope scope;
  std::vector<Shape> added;  // by cache
};

class LengthSampler {
 public:
  LengthSampler(const onnx::Model& model, const FoundCaches& caches) : model_(model), caches_(caches) {
    for (size_t place = 0; place < model.main.inputs.size(); ++place) {
      const onnx::ValueInfo& input = InputAt(place);
      if (!input.dtype || !input.dims) Refuse("the rank of '{}' is not declared", input.name);
      OpenType& type = inputs_.emplace_back(OpenType{*input.dtype});
      for (const onnx::Dim& dim : *input.dims) type.sizes.push_back({dim.size < 0 ? 1 : dim.size});
    }
    for (const Cache& cache : caches.list) DescribeCache(cache);
    for (size_t place = 0; place < inputs_.size(); ++place) {
      if (!caches.by_value.contains(model.main.inputs[place])) AddUnknowns(place);
    }
  }

  Samples Run() {
    constexpr int kMostTries = 64;
    std::string first_cause;
    // Some exports can read only one token at a time.
    for (const bool is_one_token : {false, true}) {
      if (is_one_token) lengths_[0].tokens = lengths_[1].tokens = 1;
      int tries = 0;
      do {
        try {
          return Take();
        } catch (const ShapeMismatch& error) {
          if (first_cause.empty()) first_cause = error.what();
        }
      } while (ChooseNext() && ++tries < kMostTries);
    }
    throw Unsupported(first_cause);
  }

 private:
  const onnx::ValueInfo& InputAt(size_t place) const { return model_.values[model_.main.inputs[place]]; }

  void DescribeCache(const Cache& cache) {
    const auto describe = [&](size_t axis, Size size, int64_t Lengths::*length) {
      const onnx::Dim& dim = (*InputAt(cache.input).dims)[axis];
      if (dim.size >= 0) lengths_[0].*length = lengths_[1].*length = dim.size;
      if (dim.size < 0) inputs_[cache.input].sizes[axis] = size;
      if (!dim.name.empty()) named_by_caches_.emplace(dim.name, size);
    };
    describe(0, kBatchSize, &Lengths::batch);
    const Length length = !cache.grows()                      ? Length::kSource
                          : cache.growth == Growth::kWindowed ? Length::kWindow
                                                              : Length::kPast;
    describe(2, {1, length}, cache.rows());
  }

  void AddUnknowns(size_t place) {
    using enum Length;
    const std::vector<onnx::Dim>& dims = *InputAt(place).dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis].size >= 0) continue;
      const std::string& name = dims[axis].name;
      auto unknown = name.empty() ? unknowns_.end() : std::ranges::find(unknowns_, name, &Unknown::name);
      if (unknown == unknowns_.end()) {
        // A mask of the total length often fits a count of the tokens too, but no tensor of tokens fits the total.
        std::vector<Size> choices{{1, kTotal}, {1, kTokens}, {1, kSource}, {1, kPast}, kBatchSize};
        const auto named = named_by_caches_.find(name);
        const Size likeliest = named != named_by_caches_.end() ? named->second : axis == 0 ? kBatchSize : choices[0];
        std::stable_partition(choices.begin(), choices.end(), [&](const Size& size) { return size == likeliest; });
        if (caches_.list.back().grows()) std::erase(choices, Size{1, kSource});
        if (likeliest == kBatchSize && dims.size() > 1) choices.resize(1);
        unknown = unknowns_.insert(unknown, {name, std::move(choices)});
      }
      unknown->places.emplace_back(place, axis);
    }
  }

  // Returns false once every combination has come.
  bool ChooseNext() {
    return std::ranges::any_of(unknowns_, [](Unknown& unknown) {
      return (unknown.chosen = (unknown.chosen + 1) % unknown.choices.size()) != 0;
    });
  }

  // Exporters may leave the groups and features of a cache open. Its new rows show them.
  bool LearnFromNewRows(const SampleImport& import) {
    const std::vector<OpenType> before = inputs_;
    for (size_t i = 0; i < caches_.list.size(); ++i) {
      const Cache& cache = caches_.list[i];
      for (const size_t axis : {1, 3}) {
        const int64_t size = import.added[cache.grows() ? i : 0].at(axis),
                      declared = (*InputAt(cache.input).dims)[axis].size;
        if (declared < 0) inputs_[cache.input].sizes[axis] = {size};
        if (declared >= 0 && declared != size && cache.grows())
          Refuse("the new rows of '{}' do not fit it", InputAt(cache.input).name);
      }
    }
    return inputs_ != before;
  }

  Samples Take() {
    constexpr int64_t kOuterProduct = 4;
    for (const Unknown& unknown : unknowns_) {
      for (const auto& [place, axis] : unknown.places) inputs_[place].sizes[axis] = unknown.choices[unknown.chosen];
    }
    std::optional<SampleImport> first(std::in_place, model_, caches_, inputs_, lengths_[0]);
    if (LearnFromNewRows(*first)) first.emplace(model_, caches_, inputs_, lengths_[0]);
    SampleImport second(model_, caches_, inputs_, lengths_[1]);

    Samples samples{lengths_};
    samples.types.resize(model_.values.size());
    samples.folded.resize(model_.values.size());
    for (int id = 0; id < model_.values.size(); ++id) {
      const Value a = first->scope.Find(id), b = second.scope.Find(id);
      if (!a || !b) continue;
      samples.types[id] = FitType(a.dtype(), {a.shape(), b.shape()}, lengths_);
      if (const Value constant = a.is_constant() || a.is(Op::kDequantize) ? onnx::AsConstant(a) : Value())
        samples.folded[id] = {{a.dtype(), a.shape()}, constant->constant};
    }
    samples.has_products.resize(model_.main.nodes.size());
    for (size_t id = 0; id < first->graph.size(); ++id) {
      const Value node = first->graph.at(id);
      if (!node->origins.empty() && TermsOf(node) > kOuterProduct) samples.has_products[node->origins[0]] = true;
    }
    return samples;
  }

  const onnx::Model& model_;
  const FoundCaches& caches_;
  std::array<Lengths, 2> lengths_{{{2, 3, 11, 5, 13}, {3, 7, 19, 23, 37}}};
  std::vector<OpenType> inputs_;
  std::map<std::string, Size> named_by_caches_;
  std::vector<Unknown> unknowns_;
};

}  // namespace

const OpenType& Samples::TypeOf(const onnx::Model& model, int id) const {
  const std::optional<OpenType>& type = types[id];
  if (!type) Refuse("the shape of '{}' does not follow from the lengths in a simple way", model.values[id].name);
  return *type;
}

Samples TakeSamples(const onnx::Model& model, const FoundCaches& caches) { return LengthSampler(model, caches).Run(); }

}  // namespace hb::decoder
