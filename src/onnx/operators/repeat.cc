#include "onnx/operators/repeat.h"

#include "ir/loop.h"
#include "onnx/operators/compose.h"

namespace hb::onnx {
namespace {

// A loop of up to this many rounds is cheaper unrolled.
constexpr int64_t kFewRounds = 4;
// A loop's condition is evaluated round by round while importing. It may never turn false, so counting stops here.
constexpr int64_t kMostCountedRounds = 1 << 20;
// The most primitives that a loop may unroll to on our CPU backend. That backend is expected to run a loop in little
// memory, so this is far less than a graph may hold.
constexpr size_t kMostUnrolledOnCpu = 100'000;

RoundAxis StackedAxis(const Repetition& repetition, size_t i) {
  return i < repetition.stacked.size() ? repetition.stacked[i] : RoundAxis();
}

[[noreturn]] void RefuseDataDependentEnd() {
  Refuse(RefusalKind::kDataDependentLoop, "the number of its rounds depends on the data");
}

int64_t CountRounds(const LoopBuilder& loop, const RoundResult& round, int64_t most) {
  if (const auto known = round.goes_on ? KnownNumber(round.goes_on) : 1) return *known != 0 ? most : 1;
  const auto counted = loop.CountRounds(round.goes_on, round.results, std::min(most, kMostCountedRounds + 1));
  if (!counted) RefuseDataDependentEnd();
  if (*counted > kMostCountedRounds)
    Refuse(RefusalKind::kTooManyRounds, "its condition holds beyond the limit of {} rounds", kMostCountedRounds);
  return *counted;
}

Values KeepAsLoop(Graph& graph, const Repetition& repetition) {
  Values scanned;
  for (const auto& [x, along] : repetition.scanned) {
    scanned.push_back(MoveAxis(along.backwards ? Reverse(x, along.axis) : x, along.axis, 0));
  }
  const LoopBuilder loop(graph, repetition.states, scanned);
  const RoundResult round = repetition.round(loop.arguments[0], {loop.arguments.begin() + 1, loop.arguments.end()});
  Values results = loop.Finish(CountRounds(loop, round, repetition.most_rounds), round.results);
  for (size_t i = repetition.states.size(); i < results.size(); ++i) {
    const RoundAxis along = StackedAxis(repetition, i - repetition.states.size());
    results[i] = MoveAxis(along.backwards ? Reverse(results[i], 0) : results[i], 0, along.axis);
  }
  return results;
}

// `why` is the reason that our CPU backend cannot keep the loop, if that was tried.
Values UnrollRounds(Graph& graph, const Repetition& repetition, std::string_view why) {
  const size_t size_before = graph.size();
  const int64_t count = repetition.scanned.empty() ? repetition.most_rounds : Steps(repetition.most_rounds);
  Values states = repetition.states;
  std::vector<Values> gathered;
  for (int64_t number = 0; number < count; Steps(++number)) {
    if (!why.empty() && graph.size() - size_before > kMostUnrolledOnCpu) {
      Refuse(RefusalKind::kTooManyRounds,
             "it would unroll beyond the limit of {} primitives, and cannot stay a loop: {}", kMostUnrolledOnCpu, why);
    }
    Values arguments = states;
    for (const auto& [x, along] : repetition.scanned) {
      arguments.push_back(Take(x, along.axis, along.backwards ? count - 1 - number : number));
    }
    const auto [results, goes_on] = repetition.round(IntTensor(graph, {}, {number}, DType::kInt64), arguments);
    Require(results.size() >= states.size(), "its body returns too few values");
    std::copy_n(results.begin(), states.size(), states.begin());
    gathered.resize(results.size() - states.size());
    for (size_t i = 0; i < gathered.size(); ++i) gathered[i].push_back(results[states.size() + i]);
    const auto known = goes_on && number + 1 < count ? KnownNumber(goes_on) : 1;
    if (!known) RefuseDataDependentEnd();
    if (*known == 0) break;
  }
  for (size_t i = 0; i < gathered.size(); ++i) {
    const RoundAxis along = StackedAxis(repetition, i);
    if (along.backwards) std::reverse(gathered[i].begin(), gathered[i].end());
    states.push_back(Stack(std::move(gathered[i]), along.axis));
  }
  return states;
}

// Unrolls a loop over an axis to the number of rounds that the graph's fixed form has for it. The rounds that are too
// many come last and repeat the last slice. Their results are dropped.
Values UnrollInFixedForm(Graph& graph, const Repetition& repetition) {
  FixedForm& form = *graph.fixed_form;
  const int64_t count = repetition.most_rounds;
  if (form.loops == form.rounds.size()) form.rounds.push_back(count);
  const size_t carried = repetition.states.size(), first_node = graph.size();
  Repetition longer{form.rounds[form.loops++], repetition.states, {}, std::vector<RoundAxis>(carried)};
  Require(count <= longer.most_rounds, "its rounds grow fewer as the size grows");
  for (const auto& [x, along] : repetition.scanned) {
    Ints places = Iota(0, Steps(longer.most_rounds));
    for (int64_t& i : places) i = along.backwards ? std::max<int64_t>(count - 1 - i, 0) : std::min(i, count - 1);
    longer.scanned.emplace_back(Gather(x, places, along.axis), RoundAxis{along.axis});
  }
  for (const RoundAxis& along : repetition.stacked) longer.stacked.push_back({along.axis});
  longer.round = [&](Value number, const Values& arguments) {
    const RoundResult own = repetition.round(Min(number, static_cast<double>(count - 1)), arguments);
    Require(own.results.size() >= carried && !own.goes_on, "its body returns too few values");
    RoundResult twice{{own.results.begin(), own.results.begin() + carried}};
    twice.results.insert(twice.results.end(), own.results.begin(), own.results.end());
    return twice;
  };
  Values results = UnrollRounds(graph, longer, "");
  for (size_t id = first_node; id < graph.size(); ++id) {
    if (CanFail(graph.at(id))) Refuse("its body indexes or divides, which may fail in a round too many");
  }
  results.erase(results.begin(), results.begin() + carried);
  for (size_t i = 0; i < results.size(); ++i) {
    Value& stack = results[i];
    if (i < carried) {
      stack = Take(stack, 0, count - 1);
      continue;
    }
    // The rounds too many may have overflowed, and what is cut off here stays as padding.
    const auto [axis, backwards] = StackedAxis(repetition, i - carried);
    if (IsFloat(stack.dtype()))
      stack = Select(Less(Ramp(graph, longer.most_rounds, axis, stack.rank()), static_cast<double>(count)), stack, 0);
    stack = backwards ? Slice(stack, axis, count - 1, -1, -1) : Slice(stack, axis, 0, count);
  }
  return results;
}

}  // namespace

bool CanFail(Value node) {
  const bool divides = (node.is(Op::kDiv) || node.is(Op::kFmod)) && !IsFloat(node.dtype());
  const bool indexes = node.op() >= Op::kGather && node.op() <= Op::kScatterNd;
  return (divides || indexes) && !node.input(1).is_constant();
}

Values Repeat(Import& op, const Repetition& repetition) {
  if (op.graph().fixed_form && !repetition.scanned.empty()) return UnrollInFixedForm(op.graph(), repetition);
  if (op.dialect() != Dialect::kOwnCpu || repetition.most_rounds <= kFewRounds) {
    return UnrollRounds(op.graph(), repetition, "");
  }
  try {
    return KeepAsLoop(op.graph(), repetition);
  } catch (const Error& obstacle) {
    // Unrolling may still work, because it makes the round's number a constant and lets each round have its own shapes.
    return UnrollRounds(op.graph(), repetition, obstacle.what());
  }
}

}  // namespace hb::onnx
