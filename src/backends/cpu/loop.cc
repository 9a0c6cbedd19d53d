// A loop's body is compiled to a plan of its own, which one step runs once for each round. ir/loop.h describes the
// operands and how the results are packed.
#include "backends/cpu/loop.h"

#include "backends/cpu/prepare.h"
#include "backends/cpu/select.h"
#include "ir/loop.h"

namespace hb::cpu {
namespace {

struct LoopStep {
  // Where an input or an output of the body is in round 0, and how many bytes further it is in each later round.
  struct BodyPort {
    Ref at;
    int64_t stride = 0;
  };

  std::shared_ptr<const CpuPlan> body;
  int64_t rounds;
  std::vector<BodyPort> inputs, outputs;
  // A body cannot write a state to the memory that it reads it from. So the rounds alternate between the state's output
  // and one of these buffers, in such a way that the last round writes the output.
  std::vector<Ref> spare_states;
  Ref arena;

  void operator()(const Run& run) const {
    std::vector<const void*> reads(inputs.size());
    std::vector<void*> writes(outputs.size());
    const backend::RunRequest request{reads, writes, run.request.pool, nullptr};
    Run inner{run.machine, run.team, request, body->buffers.data(), run.Get<std::byte>(arena)};
    for (int64_t round = 0; round < rounds; ++round) {
      const auto address = [&](const BodyPort& port) { return run.Get<std::byte>(port.at) + round * port.stride; };
      reads[0] = &round;
      inner.backwards = round % 2 == 1;
      for (size_t i = 1; i < reads.size(); ++i) {
        reads[i] = round > 0 && i <= spare_states.size() ? writes[i - 1] : address(inputs[i]);
      }
      const bool writes_spares = (rounds - round) % 2 == 0;
      for (size_t i = 0; i < writes.size(); ++i) {
        writes[i] =
            writes_spares && i < spare_states.size() ? run.Get<std::byte>(spare_states[i]) : address(outputs[i]);
      }
      body->RunSteps(inner);
    }
  }
};

void EmitLoop(Value node, PlanBuilder& builder) {
  const std::unique_ptr<Graph> graph = BodyOf(node);
  Prepare(*graph, builder.machine());
  const auto body = std::make_shared<CpuPlan>(builder.machine());
  BuildPlan(*graph, builder.weights(), *body);
  if (body->wants_threads) builder.WantThreads();

  const int64_t states = node.attrs().Int(AttrKey::kStates), scanned = node.attrs().Int(AttrKey::kScanned);
  LoopStep step{body, node.attrs().Int(AttrKey::kRounds), std::vector<LoopStep::BodyPort>(node->inputs.size())};
  for (Value input : graph->Inputs()) {
    const int64_t index = input.attrs().Int(AttrKey::kIndex);
    if (index == 0) continue;
    const bool is_scanned = index > states && index <= states + scanned;
    step.inputs[index] = {builder.ReadDense(node.input(index)), is_scanned ? int64_t(input.type().bytes()) : 0};
  }
  const Ref packed = builder.Write(node, Layout::kDense).at;
  const Ints offsets = LoopOffsets(*graph, node.attrs());
  for (int64_t i = 0; i < std::ssize(graph->outputs); ++i) {
    const auto bytes = static_cast<int64_t>(graph->outputs[i].type().bytes());
    step.outputs.push_back({{packed.buffer, packed.offset + offsets[i]}, i < states ? 0 : bytes});
    if (i < states) step.spare_states.push_back(builder.Temporary(1, {bytes}).at);
  }
  step.arena = builder.Temporary(1, {std::max<int64_t>(body->arena_bytes, 1)}).at;
  builder.AddStep("loop", std::move(step), body->scratch_bytes);
}

void EmitLoopResult(Value node, PlanBuilder& builder) {
  Ref at = builder.ReadDense(node.input(0));
  at.offset += LoopResultOffset(CallOf(node));
  builder.Alias(node, {{node.shape(), StridesOf(node.shape())}, at, static_cast<int64_t>(SizeOf(node.dtype()))});
}

}  // namespace

Emit SelectLoop(Value node, Selection&) {
  if (!node.is(Op::kLoop) && !node.is(Op::kLoopResult)) return nullptr;
  return [node](PlanBuilder& builder) { (node.is(Op::kLoop) ? EmitLoop : EmitLoopResult)(node, builder); };
}

}  // namespace hb::cpu
