#include "passes/placement/pieces.h"

#include <fmt/format.h>

#include <map>

#include "ir/fp16_range.h"
#include "ir/ops.h"

namespace hb {
namespace {

using enum Op;

// Every element of the result is an element of the operand, with the same value, and the other way round.
bool KeepsIntegers(Value node) {
  const bool widens = node.is(kCast) && !IsFloat(node.input(0).dtype()) && SizeOf(node.dtype()) >= 4;
  return !node.quant() && (widens || node.is(kReshape) || node.is(kTranspose) || node.is(kTile));
}

class Cutter {
 public:
  Cutter(Graph& graph, const GraphFacts& facts, const Sides& sides, const CutSettings& settings)
      : graph_(graph), facts_(facts), sides_(sides), settings_(settings), outputs_(graph.outputs) {
    for (Value node : facts.order) {
      if (!node->inputs.empty()) parts_[PieceOf(node)].nodes.push_back(node);
    }
    // The backend's passes may give an input that is passed straight out another type, so they must see it.
    const auto backend = std::ranges::find_if(parts_, [](const auto& part) { return part.first % 2 == 1; });
    for (Value output : outputs_) {
      if (!output->inputs.empty()) {
        leaving_.insert(output->id);
        parts_[PieceOf(output)].results.push_back(output);
      } else if (backend != parts_.end()) {
        backend->second.results.push_back(output);
      }
    }
    for (Value node : facts.order) {
      for (Value input : node->inputs) {
        if (IsFromOtherPiece(input, node)) AddResult(input);
      }
    }
  }

  Pieces Run() {
    if (settings_.has_guards) PlanGuards();
    for (auto& [number, part] : parts_) Cut(number, part);
    for (GuardedValue& guard : pieces_.guards) guard.value = Lowered(guard.value);
    std::erase_if(pieces_.guards, [](const GuardedValue& guard) { return guard.value.is_constant(); });
    graph_.outputs.clear();
    for (Value output : outputs_) graph_.outputs.push_back(Lowered(output));
    for (Value crossing : pieces_.crossings) graph_.outputs.push_back(crossing);
    for (const GuardedValue& guard : pieces_.guards) graph_.outputs.push_back(guard.value);
    return std::move(pieces_);
  }

 private:
  struct Part {
    Values nodes, results;
  };

  int PieceOf(Value node) const { return sides_.pieces[node->id]; }
  bool IsFromOtherPiece(Value input, Value user) const {
    return !input->inputs.empty() && PieceOf(input) != PieceOf(user);
  }
  Value Lowered(Value value) const {
    const auto found = lowered_.find(value->id);
    return found == lowered_.end() ? value : found->second;
  }

  void AddResult(Value value) {
    if (!value->inputs.empty() && leaving_.insert(value->id).second) {
      parts_[PieceOf(value)].results.push_back(value);
    }
  }

  std::string Describe(Value value) const {
    if (!value.is(kInput)) return fmt::format("the result of '{}'", graph_.NameOf(value));
    return fmt::format("the input '{}'", settings_.input_names[value.attrs().Int(AttrKey::kIndex)]);
  }

  // For a tensor that enters or leaves the backend.
  void GuardRange(Value value) {
    if (value.is_constant() || value.quant() || !guarded_.insert(value->id).second) return;
    const Interval& known = facts_.intervals[value->id];
    if (IsFloat(value.dtype())) {
      const bool is_mask = facts_.is_mask[value->id];
      const double low = is_mask ? -INFINITY : -kFp16Limit, high = is_mask && !value.is(kInput) ? INFINITY : kFp16Limit;
      pieces_.guards.push_back({value, {Describe(value), "fp16 ends at 65504", low, high}});
    } else if (settings_.has_only_int32 && !sides_.IsOnBackend(value) && Magnitude(known) > INT32_MAX + 1.0) {
      pieces_.guards.push_back({value, {Describe(value), "the backend's integers are int32", INT32_MIN, INT32_MAX}});
    }
  }

  void GuardIndices(Value user) {
    const Ints sizes = IndexedSizes(user);
    if (sizes.empty() || user.input(1).is_constant()) return;
    Value indices = user.input(1);
    const auto shortest = static_cast<double>(std::ranges::min(sizes));
    const Interval& known = facts_.intervals[indices->id];
    if (known.low >= -shortest && known.high < shortest) return;
    // Where the indices come from the host, they are checked there, before the backend can use them.
    Value source = indices;
    while (sides_.IsOnBackend(source) && KeepsIntegers(source) &&
           (sizes.size() == 1 || source.is(kCast) || source.is(kReshape))) {
      source = source.input(0);
    }
    AddResult(source);
    for (int32_t part = 0; const int64_t size : sizes) {
      const std::string why = fmt::format("'{}' takes indices from {} to {}", graph_.NameOf(user), -size, size - 1);
      pieces_.guards.push_back({source,
                                {Describe(source), why, static_cast<double>(-size), static_cast<double>(size - 1), 0,
                                 part++, static_cast<int32_t>(sizes.size())}});
    }
  }

  // A small tensor is handed out as it is. A large one is first reduced to the one number that tells.
  void AddProbe(Value node, Probe::Kind kind) {
    constexpr int64_t kScannedOnHost = 4096;
    Value watched = WatchedBy(node, kind);
    if (kind == Probe::kOverflow && guarded_.contains(watched->id)) return;
    BoundsCheck check{Describe(watched), "fp16 ends at 65504", -kFp16Limit, kFp16Limit};
    if (kind != Probe::kOverflow) {
      const bool is_divisor = node.is(kDiv);
      check.why = fmt::format("'{}' needs {}", graph_.NameOf(node),
                              kind == Probe::kNegative ? "no negative number" : "at least 6.1e-05 in fp16");
      check.low = is_divisor ? -INFINITY : 0;
      check.high = INFINITY;
      check.least = kind == Probe::kNearZero ? kMinNormalFp16 : 0;
    }
    if (!sides_.IsOnBackend(watched) || watched.count() <= kScannedOnHost) {
      AddResult(watched);
      return pieces_.guards.push_back({watched, check});
    }
    graph_.current_origins = watched->origins;
    Value summary = Reduce(kind == Probe::kOverflow ? kReduceMax : kReduceMin, check.low < 0 ? Abs(watched) : watched,
                           Iota(0, watched.rank()));
    parts_[PieceOf(watched)].results.push_back(summary);
    pieces_.guards.push_back({summary, check});
  }

  void PlanGuards() {
    for (Value node : facts_.order) {
      if (!sides_.IsOnBackend(node)) continue;
      GuardIndices(node);
      for (Value input : node->inputs) {
        if (PieceOf(input) != PieceOf(node)) GuardRange(input);
      }
      if (leaving_.contains(node->id)) GuardRange(node);
    }
    for (Value node : facts_.order) {
      for (const Probe::Kind kind : {Probe::kOverflow, Probe::kNegative, Probe::kNearZero}) {
        if (sides_.IsOnBackend(node) && settings_.probes.contains({facts_.keys[node->id], kind})) AddProbe(node, kind);
      }
    }
  }

  // What stands for the result of an earlier piece. Lowering may have given that another rank or type.
  Value PortFor(Value value) {
    Value source = Lowered(value);
    if (source.is_constant()) return Reshape(value.quant() ? source : Cast(source, value.dtype()), value.shape());
    pieces_.crossings.push_back(source);
    return graph_.Input(static_cast<int>(settings_.input_names.size() + pieces_.crossings.size() - 1), value.type());
  }

  void Cut(int number, const Part& part) {
    std::map<int, Value> ports;
    for (Value node : part.nodes) {
      for (Value& input : node->inputs) {
        if (!IsFromOtherPiece(input, node)) continue;
        Value& port = ports[input->id];
        input = port = port ? port : PortFor(input);
      }
    }
    graph_.outputs = part.results;
    if (number % 2 == 1) settings_.lower();
    for (size_t i = 0; i < part.results.size(); ++i) lowered_[part.results[i]->id] = graph_.outputs[i];
    const size_t begin = pieces_.nodes.size();
    for (Value node : graph_.Order()) {
      if (!node->inputs.empty()) pieces_.nodes.push_back(node);
    }
    if (begin < pieces_.nodes.size()) pieces_.pieces.push_back({begin, pieces_.nodes.size(), number % 2 == 0});
  }

  Graph& graph_;
  const GraphFacts& facts_;
  const Sides& sides_;
  const CutSettings& settings_;
  const Values outputs_;
  std::map<int, Part> parts_;
  std::set<int> leaving_, guarded_;  // node ids
  std::map<int, Value> lowered_;     // by the id of a piece's result
  Pieces pieces_;
};

}  // namespace

Pieces CutIntoPieces(Graph& graph, const GraphFacts& facts, const Sides& sides, const CutSettings& settings) {
  return Cutter(graph, facts, sides, settings).Run();
}

}  // namespace hb
