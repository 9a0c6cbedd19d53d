// If, Loop and Scan. A QNN graph has no branches, so an If either has its branch chosen while importing, or runs both
// and selects between their results.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/repeat.h"

namespace hb::onnx {
namespace {

// Imports a branch that will run even when it is not chosen. Refuses the node if that could raise an error.
Values RunInAnyCase(Import& op, std::string_view branch) {
  const size_t first = op.graph().size();
  Values results;
  try {
    results = op.RunBody(branch, {});
  } catch (const InvalidArgument& error) {
    Refuse(RefusalKind::kDataDependentBranch,
           "its condition depends on the data, so both branches must run, but in its {} {}", branch, error.what());
  }
  for (size_t id = first; id < op.graph().size(); ++id) {
    if (CanFail(op.graph().at(id))) {
      Refuse(RefusalKind::kDataDependentBranch,
             "its condition depends on the data, and its {} indexes or divides, which may fail if it is not chosen",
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
      Refuse(RefusalKind::kDataDependentBranch,
             "its condition depends on the data, and the shape of its output {} is not static", i);
    }
  }
  Values results = RunInAnyCase(op, "then_branch");
  const Values others = RunInAnyCase(op, "else_branch");
  if (results.size() != others.size()) Refuse("its branches differ in their number of outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].type() != others[i].type()) {
      Refuse(RefusalKind::kDataDependentBranch,
             "its condition depends on the data, and one branch gives {} where the other gives {}",
             ToString(results[i].type()), ToString(others[i].type()));
    }
    results[i] = Select(condition, results[i], others[i]);
  }
  return results;
}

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
  // Some exporters declare the round's number and the condition at rank 1, and ONNX Runtime passes them as declared.
  const auto as_declared = [&](Value scalar, size_t input) {
    const auto& dims = op.BodyInputInfo("body", input).dims;
    return Reshape(scalar, dims && !dims->empty() ? Shape{1} : Shape{});
  };
  const auto arguments = [&](Value number, const Values& states) {
    Values all{as_declared(number, 0), as_declared(IntTensor(op.graph(), {}, {1}, DType::kBool), 1)};
    all.insert(all.end(), states.begin(), states.end());
    return all;
  };
  const Values states = op.Inputs(2);
  if (count <= 0 || (op.HasInput(1) && op.ConstantInt(1) == 0)) {
    Value zero = IntTensor(op.graph(), {}, {0}, DType::kInt64);
    return WithoutRounds(op, states, arguments(zero, states), 1, Ints(op.output_count(), 0));
  }
  // TensorFlow's loops carry their weights as states that never change. Those are kept out of the repetition, so that
  // they stay constants. The first state is always carried, since a repetition must have a result.
  std::vector<bool> is_fixed(states.size());
  for (size_t i = 1; i < states.size(); ++i) is_fixed[i] = op.BodyPassesOn("body", 2 + i, 1 + i);
  const auto without_fixed = [&](Values values) {
    for (size_t i = states.size(); i-- > 0;) {
      if (is_fixed[i]) values.erase(values.begin() + i);
    }
    return values;
  };
  const auto with_fixed = [&](Values values) {
    for (size_t i = 0; i < states.size(); ++i) {
      if (is_fixed[i]) values.insert(values.begin() + i, states[i]);
    }
    return values;
  };
  const auto round = [&](Value number, const Values& current) {
    const Values results = op.RunBody("body", arguments(number, with_fixed(current)));
    Require(!results.empty() && results[0].count() == 1, "its body returns no condition");
    return RoundResult{without_fixed({results.begin() + 1, results.end()}), results[0]};
  };
  return with_fixed(Repeat(op, {.most_rounds = count, .states = without_fixed(states), .round = round}));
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
  Repetition scan{.most_rounds = inputs[carried].dim(static_cast<int>(axes[0])),
                  .states = {inputs.begin(), inputs.begin() + carried}};
  for (int64_t i = 0; i < scanned; ++i) {
    const auto& [x, along] = scan.scanned.emplace_back(inputs[carried + i], RoundAxis{int(axes[i]), backwards[i] != 0});
    Require(x.dim(along.axis) == scan.most_rounds, "its inputs have {} and {} steps", scan.most_rounds,
            x.dim(along.axis));
  }
  if (scan.most_rounds == 0) {
    Values arguments = scan.states;
    for (const auto& [x, along] : scan.scanned) arguments.push_back(Take(PadAxis(x, along.axis, 0, 1), along.axis, 0));
    return WithoutRounds(op, scan.states, arguments, 0, output_axes);
  }
  for (size_t i = 0; i < prepends.size(); ++i) scan.stacked.push_back({int(output_axes[i]), prepends[i] != 0});
  scan.round = [&](Value, const Values& arguments) {
    RoundResult round{op.RunBody("body", arguments)};
    Require(round.results.size() == op.output_count(), "its body does not fit its outputs");
    return round;
  };
  return Repeat(op, scan);
}

// In opset 8 every input and output has a batch axis in front.
Values ScanEachOfBatch(Import& op) {
  if (op.HasInput(0)) Refuse(RefusalKind::kUnsupportedFeature, "sequence_lens is not supported");
  Repetition batch{.most_rounds = Size(op.RawInput(1).dim(0), 1, "the batch")};
  for (Value input : op.Inputs(1)) {
    Require(input.dim(0) == batch.most_rounds, "its inputs have batches of {} and {}", batch.most_rounds, input.dim(0));
    batch.scanned.emplace_back(input, RoundAxis());
  }
  batch.round = [&](Value, const Values& inputs) { return RoundResult{ScanOver(op, inputs)}; };
  return Repeat(op, batch);
}

}  // namespace

Rows ControlFlowRows() {
  return {
      {"If",
       1,
       If,
       {0},
       "with static shapes the condition may be data: then both branches run, and must give equal shapes"},
      {"Loop", 1, Loop, {0, 1}, "the body's condition must not depend on the data"},
      {"Scan", 8, ScanEachOfBatch, {}, "no `sequence_lens`"},
      {"Scan", 9, [](Import& op) { return ScanOver(op, op.Inputs()); }},
  };
}

}  // namespace hb::onnx
