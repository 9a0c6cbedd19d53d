// Branches and loops. A graph has neither, so a branch is chosen or both run, and a loop is unrolled.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

// Whether some input values make the node an error, which a branch may be there to avoid.
bool CanFail(Value node) {
  const bool divides = (node.is(Op::kDiv) || node.is(Op::kFmod)) && !IsFloat(node.dtype());
  const bool indexes = node.op() >= Op::kGather && node.op() <= Op::kScatterNd;
  return (divides || indexes) && !node.input(1).is_constant();
}

Values RunInAnyCase(Import& op, std::string_view branch) {
  const size_t first = op.graph().size();
  Values results;
  try {
    results = op.RunBody(branch, {});
  } catch (const InvalidArgument& error) {
    Refuse("its condition depends on the data, so both branches must run, but in its {} {}", branch, error.what());
  }
  for (size_t id = first; id < op.graph().size(); ++id) {
    if (CanFail(op.graph().at(id))) {
      Refuse("its condition depends on the data, and its {} indexes or divides, which may fail if it is not chosen",
             branch);
    }
  }
  return results;
}

Values If(Import& op) {
  Value condition = Reshape(op.Input(0), {});
  if (const auto known = KnownNumber(condition)) {
    op.Ignore(*known != 0 ? "else_branch" : "then_branch");
    return op.RunBody(*known != 0 ? "then_branch" : "else_branch", {});
  }
  for (size_t i = 0; i < op.output_count(); ++i) {
    if (op.Wants(i) && !StaticType(op.OutputInfo(i))) {
      Refuse("its condition depends on the data, and the shape of its output {} is not static", i);
    }
  }
  Values results = RunInAnyCase(op, "then_branch");
  const Values others = RunInAnyCase(op, "else_branch");
  if (results.size() != others.size()) Refuse("its branches differ in their number of outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].type() != others[i].type()) {
      Refuse("its condition depends on the data, and one branch gives {} where the other gives {}",
             ToString(results[i].type()), ToString(others[i].type()));
    }
    results[i] = Select(condition, results[i], others[i]);
  }
  return results;
}

// The state that a loop carries, and what each round has added to its other outputs.
struct Rounds {
  Values state;
  std::vector<Values> gathered;

  void Record(const Values& results) {
    Require(results.size() >= state.size(), "its body returns too few values");
    std::copy_n(results.begin(), state.size(), state.begin());
    gathered.resize(results.size() - state.size());
    for (size_t i = 0; i < gathered.size(); ++i) gathered[i].push_back(results[state.size() + i]);
  }
};

// The outputs of a loop that never runs. Those after the state are empty, in the shapes that the body would give.
Values WithoutRounds(Import& op, Values state, const Values& arguments, size_t skipped, const Ints& axes) {
  op.Ignore("body");
  const size_t carried = state.size();
  const Values results = op.output_count() > carried ? op.RunBody("body", arguments) : Values();
  for (size_t i = skipped + carried; i < results.size(); ++i) {
    const int axis = NormalizeAxis(axes.at(i - skipped - carried), results[i].rank() + 1);
    state.push_back(Slice(Unsqueeze(results[i], axis), axis, 0, 0));
  }
  return state;
}

Values Loop(Import& op) {
  const int64_t count = op.HasInput(0) ? op.ConstantInt(0) : INT64_MAX;
  Rounds rounds{op.Inputs(2)};
  Value goes_on = op.HasInput(1) ? op.Constant(1) : IntTensor(op.graph(), {}, {1}, DType::kBool);
  const auto arguments = [&](int64_t round) {
    Values all{IntTensor(op.graph(), {}, {round}, DType::kInt64), goes_on};
    all.insert(all.end(), rounds.state.begin(), rounds.state.end());
    return all;
  };
  int64_t round = 0;
  for (; round < count; Steps(++round)) {
    const auto known = KnownNumber(goes_on);
    if (!known) Refuse("the number of its rounds depends on the data");
    if (*known == 0) break;
    const Values results = op.RunBody("body", arguments(round));
    Require(!results.empty(), "its body returns nothing");
    goes_on = results[0];
    rounds.Record({results.begin() + 1, results.end()});
  }
  if (round == 0) return WithoutRounds(op, rounds.state, arguments(0), 1, Ints(op.output_count(), 0));
  for (Values& parts : rounds.gathered) rounds.state.push_back(Stack(std::move(parts), 0));
  return rounds.state;
}

Ints ListOrZeros(Import& op, std::string_view name, size_t count) {
  return Sizes(op.List(name, Ints(count, 0)), count, -kMaxRank, name);
}

Values ScanOver(Import& op, const Values& inputs) {
  const int64_t scanned = Size(op.Int("num_scan_inputs"), 1, "num_scan_inputs"), carried = std::ssize(inputs) - scanned;
  Require(carried >= 0 && carried <= op.output_count(), "num_scan_inputs does not fit its inputs and outputs");
  const Ints axes = ListOrZeros(op, "scan_input_axes", scanned);
  const Ints backwards = ListOrZeros(op, op.version() < 9 ? "directions" : "scan_input_directions", scanned);
  const Ints output_axes = ListOrZeros(op, "scan_output_axes", op.output_count() - carried);
  const Ints prepends = ListOrZeros(op, "scan_output_directions", op.output_count() - carried);
  const int64_t count = Steps(inputs[carried].dim(static_cast<int>(axes[0])));
  Rounds rounds{{inputs.begin(), inputs.begin() + carried}};
  const auto arguments = [&](int64_t round) {
    Values all = rounds.state;
    for (int64_t i = 0; i < scanned; ++i) {
      Value x = inputs[carried + i];
      const int axis = static_cast<int>(axes[i]);
      Require(x.dim(axis) == count, "its inputs have {} and {} steps", count, x.dim(axis));
      all.push_back(count == 0 ? Take(PadAxis(x, axis, 0, 1), axis, 0)
                               : Take(x, axis, backwards[i] ? count - 1 - round : round));
    }
    return all;
  };
  if (count == 0) return WithoutRounds(op, rounds.state, arguments(0), 0, output_axes);
  for (int64_t round = 0; round < count; ++round) rounds.Record(op.RunBody("body", arguments(round)));
  Require(rounds.gathered.size() == prepends.size(), "its body does not fit its outputs");
  for (size_t i = 0; Values & parts : rounds.gathered) {
    if (prepends[i]) std::reverse(parts.begin(), parts.end());
    rounds.state.push_back(Stack(std::move(parts), static_cast<int>(output_axes[i++])));
  }
  return rounds.state;
}

// In opset 8 every input and output has a batch axis in front.
Values ScanEachOfBatch(Import& op) {
  if (op.HasInput(0)) Refuse("sequence_lens is not supported");
  const int64_t batch = Size(Steps(op.Stored(1).dim(0)), 1, "the batch");
  Rounds rounds;
  for (int64_t i = 0; i < batch; ++i) {
    Values inputs = op.Inputs(1);
    for (Value& input : inputs) input = Take(input, 0, i);
    rounds.Record(ScanOver(op, inputs));
  }
  for (Values& parts : rounds.gathered) rounds.state.push_back(Stack(std::move(parts), 0));
  return rounds.state;
}

}  // namespace

Rows ControlFlowRows() {
  return {
      {"If",
       1,
       If,
       {0},
       "with static shapes the condition may be data: then both branches run, and must give equal shapes"},
      {"Loop", 1, Loop, {0, 1}, "unrolled, so the body's condition must not depend on the data"},
      {"Scan", 8, ScanEachOfBatch, {}, "no `sequence_lens`"},
      {"Scan", 9, [](Import& op) { return ScanOver(op, op.Inputs()); }, {}, "unrolled"},
  };
}

}  // namespace hb::onnx
