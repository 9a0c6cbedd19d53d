#include "partition/support.h"

#include "onnx/import.h"
#include "partition/steering.h"

namespace hb {
namespace {

// Completes the refusal of a float node by a chip without fp16. What the user can do depends on the rest of the model.
Refusal ForLackOfFloats(const Refusal& refusal, bool is_model_quantized) {
  if (!is_model_quantized) return {refusal.kind, refusal.text + "; quantise the model with `hexbridge quantize`"};
  return {RefusalKind::kNoIntegerForm,
          refusal.text + ", and this node is not quantised or has no precise integer form"};
}

// ONNX Runtime computes such a node for us, so what it tells of sizes still holds.
bool IsScrap(const std::optional<Refusal>& refusal) {
  return IsRefusedAs(refusal, RefusalKind::kTooLittleWork) || IsRefusedAs(refusal, RefusalKind::kNotKnownAhead);
}

// One import of the whole model that goes on past the nodes that fail.
class SupportProbe {
 public:
  // Dimensions that `sizes` leaves open become 1 on the first axis and `placeholder_size` on the others. Without
  // `sources`, no input is a setting.
  SupportProbe(const onnx::Model& model, Sizes sizes, int64_t placeholder_size, Dialect dialect, Refusals known,
               const SourceFinder* sources = nullptr)
      : refusals(std::move(known)),
        scope(model, graph, dialect),
        model_(model),
        sources_(sources),
        sizes_(std::move(sizes)),
        placeholder_size_(placeholder_size),
        is_guess_(model.values.size()),
        follows_(FollowsFromShapes(model, refusals)) {
    graph.origin_names = model.node_names;
    for (const int id : model.main.inputs) Declare(id);
    for (size_t index = 0; index < model.main.nodes.size(); ++index) Visit(index);
    for (const int id : model.main.outputs) Keep(id);
  }

  bool IsGuess(int id) const { return is_guess_[id]; }

  // Refuses the nodes that the target cannot take, even decomposed.
  void Lower(const Target& target, const PartitionSettings& settings) {
    const std::unique_ptr<Graph> copy = Clone(graph);
    const Refusals before = refusals;
    const auto blame = [&](const Origins& origins, const Refusal& refusal) {
      for (const int origin : origins) {
        if (!refusals[origin]) refusals[origin] = refusal;
      }
    };
    // A change of layout carries the origins of the layer that it was made for, wherever it has moved to. Among floats
    // that the chip lacks, it is blamed only once nothing else is: without the float nodes, it may stay quantized.
    std::vector<std::pair<Origins, Refusal>> layout_changes;
    const bool is_quantized = onnx::HasQuantization(model_);
    const auto refuse = [&](Value node, const Refusal& refusal) {
      // Where no node may be left to ONNX Runtime, a host part computes float64.
      if (refusal.kind == RefusalKind::kFloat64 && settings.disable_cpu_ep_fallback && target.computes_in_fp16())
        return;
      if (refusal.kind != RefusalKind::kChipLacksFp16) return blame(node->origins, refusal);
      const Refusal told = ForLackOfFloats(refusal, is_quantized);
      if (!node.is(Op::kTranspose) && !node.is(Op::kReshape)) return blame(node->origins, told);
      layout_changes.emplace_back(node->origins, told);
    };
    // Compiling drops the NPU rewrites where they would cause a refusal, so they must not cause one here.
    Capabilities capabilities = target.capabilities;
    capabilities.prefers_npu_layouts = false;
    try {
      hb::Lower(*copy,
                {capabilities, [&](Value node) { return target.Validate(node); }, refuse, [](const std::string&) {},
                 [&](std::string_view rewrite) { return !settings.disabled_rewrites.contains(rewrite); }});
    } catch (const Error& error) {
      if (copy->current_origins.empty()) throw;
      blame(copy->current_origins, RefusalOf(error));
    }
    if (refusals != before) return;
    for (const auto& [origins, refusal] : layout_changes) blame(origins, refusal);
  }

  Refusals refusals;
  std::vector<int> steered;
  int undecided = 0;  // nodes that the placeholder sizes did not fit
  Graph graph;
  onnx::Scope scope;

 private:
  // Makes the value an input of the graph, if its element type and rank are declared.
  void Declare(int id) {
    const onnx::ValueInfo& info = model_.values[id];
    if (info.constant) return;
    std::optional<TensorType> type = sizes_.TypeOf(info);
    is_guess_[id] = !type;
    if (!type && info.dtype && info.dims) {
      type.emplace(*info.dtype, Shape());
      for (const onnx::Dim& dim : *info.dims)
        type->shape.push_back(Guess(dim, type->shape.empty() && info.dims->size() > 1));
    }
    try {
      if (type) scope.Bind(id, graph.Input(inputs_++, *type));
    } catch (const Error& error) {
      if (!is_guess_[id]) beyond_limits_[id] = RefusalOf(error);
    }
  }

  int64_t Guess(const onnx::Dim& dim, bool is_batch) {
    if (const auto size = sizes_.Of(dim)) return *size;
    if (const auto size = guesses_.Of(dim)) return *size;
    const int64_t size = is_batch ? 1 : placeholder_size_;
    if (!dim.name.empty()) guesses_.dims[dim.name] = size;
    return size;
  }

  // Makes the value an output, so that the nodes behind it are lowered and validated.
  void Keep(int id) {
    if (Value value = scope.Find(id); value && !value->inputs.empty()) graph.outputs.push_back(value);
  }

  void Visit(size_t index) {
    const onnx::Node& node = model_.main.nodes[index];
    const std::vector<int> operands = OperandsOf(node);
    const bool on_guesses = std::any_of(operands.begin(), operands.end(), [&](int id) { return is_guess_[id]; });
    graph.current_origins.assign(1, static_cast<int>(index));
    const bool is_open = !refusals[index];
    if (is_open && TryImport(node, operands, on_guesses, refusals[index])) {
      for (const int id : node.outputs) {
        if (id >= 0) is_guess_[id] = on_guesses;
      }
      return;
    }
    for (const int id : operands) Keep(id);
    if (is_open && IsSteered(node, refusals[index])) {
      refusals[index] = node.op == "If" ? TryBranches(node, operands) : std::nullopt;
      steered.push_back(static_cast<int>(index));
      // The setting's value is not known yet, so the outputs are as the model declares them.
      for (const int id : node.outputs) {
        if (id >= 0) Declare(id);
      }
      return;
    }
    if (refusals[index] && InferOutputs(node, operands, on_guesses)) return;
    for (const int id : node.outputs) {
      if (id < 0) continue;
      // A value that will be a constant at real shapes stays unbound. As an input, it would get its readers refused.
      if (!refusals[index] && follows_[id]) {
        is_guess_[id] = true;
      } else {
        Declare(id);
      }
    }
  }

  static bool IsForLackOfConstant(const std::optional<Refusal>& refusal) {
    return IsRefusedAs(refusal, RefusalKind::kDataDependentInput) ||
           IsRefusedAs(refusal, RefusalKind::kDataDependentBranch) ||
           IsRefusedAs(refusal, RefusalKind::kDataDependentLoop);
  }

  // Whether the values of settings would mend the node's refusal.
  bool IsSteered(const onnx::Node& node, const std::optional<Refusal>& refusal) const {
    const std::optional<Sources> found = sources_ && IsForLackOfConstant(refusal) ? sources_->Of(node) : std::nullopt;
    return found && !found->inputs.empty() &&
           std::ranges::all_of(found->inputs, [&](int id) { return CanBeSetting(model_.values[id]); }) &&
           std::ranges::none_of(found->nodes, [&](int index) { return refusals[index].has_value(); });
  }

  // Imports each branch of a steered If that fits the sizes, so that it is validated.
  std::optional<Refusal> TryBranches(const onnx::Node& node, const std::vector<int>& operands) {
    if (!std::ranges::all_of(operands, [&](int id) { return !!scope.Find(id); })) return std::nullopt;
    for (const char* branch : {"then_branch", "else_branch"}) {
      try {
        for (Value result : onnx::Import(scope, node).RunBody(branch, {})) {
          if (!result->inputs.empty()) graph.outputs.push_back(result);
        }
      } catch (const InvalidArgument&) {
        continue;  // A branch may be there for other shapes.
      } catch (const Error& error) {
        if (!IsForLackOfConstant(RefusalOf(error))) return RefusalOf(error);
      }
    }
    return std::nullopt;
  }

  // Makes inputs of the outputs of a node that stays with ONNX Runtime, in the shapes that its importer gives them.
  // Those are more often known than the declared ones, and never stale.
  bool InferOutputs(const onnx::Node& node, const std::vector<int>& operands, bool on_guesses) {
    if (!std::all_of(operands.begin(), operands.end(), [&](int id) { return scope.Find(id); })) return false;
    try {
      scope.ImportNode(node);
    } catch (const Error&) {
      return false;
    }
    for (const int id : node.outputs) {
      if (id < 0) continue;
      scope.Bind(id, graph.Input(inputs_++, {scope.Find(id).dtype(), scope.Find(id).shape()}));
      is_guess_[id] = on_guesses;
    }
    return true;
  }

  bool TryImport(const onnx::Node& node, const std::vector<int>& operands, bool on_guesses,
                 std::optional<Refusal>& refusal) {
    try {
      onnx::CheckImportable(model_, node);
      for (const int id : operands) {
        if (beyond_limits_.contains(id)) throw Unsupported(beyond_limits_[id].text, beyond_limits_[id].kind);
      }
      try {
        if (std::all_of(operands.begin(), operands.end(), [&](int id) { return scope.Find(id); })) {
          scope.ImportNode(node);
          return true;
        }
      } catch (const InvalidArgument&) {
        if (!on_guesses) throw;
        ++undecided;  // Other placeholder sizes may fit, and then the importer is the better judge of its fixed inputs.
      }
      for (const int place : node.importer->fixed_inputs) {
        if (place >= node.inputs.size() || node.inputs[place] < 0 || follows_[node.inputs[place]]) continue;
        Refuse(RefusalKind::kDataDependentInput,
               "its input {} must follow from constants and shapes, but depends on the data", place);
      }
      ++undecided;
    } catch (const Error& error) {
      refusal = RefusalOf(error);
    }
    return false;
  }

  const onnx::Model& model_;
  const SourceFinder* sources_;
  Sizes sizes_, guesses_;
  int64_t placeholder_size_;
  int inputs_ = 0;
  std::vector<bool> is_guess_, follows_;
  std::map<int, Refusal> beyond_limits_;
};

// The probe whose placeholder size fits most nodes. The sizes suit a text, an ImageNet image, one token, and a few
// others.
std::unique_ptr<SupportProbe> BestProbe(const onnx::Model& model, const Sizes& sizes, Dialect dialect,
                                        const Refusals& refusals, const SourceFinder* sources) {
  std::unique_ptr<SupportProbe> best;
  for (const int64_t placeholder_size : {64, 224, 1, 3, 256}) {
    auto run = std::make_unique<SupportProbe>(model, sizes, placeholder_size, dialect, refusals, sources);
    if (!best || run->undecided < best->undecided) best = std::move(run);
    if (best->undecided == 0) break;
  }
  return best;
}

}  // namespace

std::vector<int> OperandsOf(const onnx::Node& node) {
  std::vector<int> ids = node.inputs;
  ids.insert(ids.end(), node.captures.begin(), node.captures.end());
  std::erase(ids, -1);
  return ids;
}

std::vector<int> ValueOperandsOf(const onnx::Node& node) {
  if (node.op == "Shape" || node.op == "Size" || node.op == "EyeLike") return {};
  return node.op == "CastLike" ? std::vector{node.inputs.at(0)} : OperandsOf(node);
}

std::vector<bool> FollowsFromShapes(const onnx::Model& model, const Refusals& refusals, const std::vector<int>& sizes) {
  std::vector<bool> follows(model.values.size());
  for (size_t id = 0; id < follows.size(); ++id) follows[id] = model.values[id].constant != nullptr;
  for (const int id : sizes) follows[id] = true;
  for (size_t index = 0; index < refusals.size(); ++index) {
    const onnx::Node& node = model.main.nodes[index];
    const bool reads_no_data = std::ranges::all_of(ValueOperandsOf(node), [&](int id) { return follows[id]; });
    for (const int id : node.outputs) {
      if (id >= 0) follows[id] = reads_no_data && (!refusals[index] || IsScrap(refusals[index]));
    }
  }
  return follows;
}

Support CheckSupport(const onnx::Model& model, const Sizes& sizes, std::span<const Target> targets,
                     const PartitionSettings& settings, Refusals known) {
  // A refusal changes what its neighbours fuse with and what is known of shapes, so the check repeats until nothing
  // changes. Whatever escapes the last round is caught when the graph is compiled.
  constexpr int kRounds = 16;
  // A chip with floats can take what is imported for one without, but not the other way round.
  const auto strictest =
      std::ranges::min_element(targets, {}, [](const Target& t) { return t.capabilities.has_floats; });
  // A context model cannot be compiled for a value that comes later. A body's inputs are seldom steady. A chip without
  // floats refuses too many nodes to take one untried.
  std::optional<SourceFinder> sources;
  if (!settings.writes_context_model && !settings.is_for_body && strictest->capabilities.has_floats)
    sources.emplace(model);
  std::vector<int> steered;
  for (int round = 0; round < kRounds; ++round) {
    const std::unique_ptr<SupportProbe> probe =
        BestProbe(model, sizes, strictest->dialect(), known, sources ? &*sources : nullptr);
    steered = std::move(probe->steered);
    for (const Target& target : targets) {
      if (!target.capabilities.takes_every_primitive) probe->Lower(target, settings);
    }
    if (probe->refusals == known) break;
    known = std::move(probe->refusals);
  }
  std::erase_if(steered, [&](int index) { return known[index].has_value(); });
  return {std::move(known), std::move(steered)};
}

std::vector<Work> WorkOfNodes(const onnx::Model& model, const Sizes& sizes, const Refusals& refusals) {
  const std::unique_ptr<SupportProbe> probe = BestProbe(model, sizes, Dialect::kQnn, refusals, nullptr);
  std::vector<Work> work(refusals.size());
  for (size_t id = 0; id < probe->graph.size(); ++id) {
    const Value node = probe->graph.at(id);
    if (!node->origins.empty()) work[node->origins[0]] += WorkOf(node);
  }
  return work;
}

std::shared_ptr<Graph> ImportAtPlaceholders(const onnx::Model& model, Dialect dialect) {
  const std::shared_ptr probe = BestProbe(model, {}, dialect, Refusals(model.main.nodes.size()), nullptr);
  return {probe, &probe->graph};
}

std::vector<std::optional<InputSpec>> InferAt(const onnx::Model& model, const Sizes& sizes, Dialect dialect,
                                              const Refusals& refusals, const std::vector<int>& ids) {
  std::vector<bool> is_input(model.values.size());
  for (const int id : model.main.inputs) is_input[id] = true;
  const std::vector<bool> follows = FollowsFromShapes(model, refusals);
  std::optional<SupportProbe> run;
  std::vector<std::optional<InputSpec>> samples;
  for (const int id : ids) {
    std::optional<InputSpec>& sample = samples.emplace_back();
    if (is_input[id]) {
      if (const auto type = sizes.TypeOf(model.values[id])) sample = {*type};
      continue;
    }
    if (!run) {
      Refusals known = refusals;
      std::ranges::replace_if(known, IsScrap, std::optional<Refusal>());
      run.emplace(model, sizes, 64, dialect, std::move(known));
    }
    Value value = run->scope.Find(id);
    if (!value || run->IsGuess(id)) continue;
    const bool is_specialized = follows[id] && value.count() <= kMaxSpecializedElements;
    Value constant = is_specialized ? onnx::AsConstant(value) : Value();
    if (is_specialized && !constant) continue;
    sample = {{value.dtype(), value.shape()}};
    if (is_specialized) sample->value = constant->constant->Read().view();
  }
  return samples;
}

}  // namespace hb
