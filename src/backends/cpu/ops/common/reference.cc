// The fallback for operators and types that are too rare to tune: a step that calls the IR's reference kernel.
#include "ir/reference.h"

#include "backends/cpu/ops/common/selectors.h"

namespace hb::cpu {

Emit SelectReference(Value node, Selection&) {
  return [node](PlanBuilder& builder) {
    std::vector<Ref> inputs;
    for (Value input : node->inputs) inputs.push_back(builder.ReadDense(input));
    const size_t scratch = inputs.size() * sizeof(void*);
    auto step = [call = CallOf(node), inputs = std::move(inputs),
                 output = builder.Write(node, Layout::kDense).at](const Run& run) {
      // Team::For is used only to get scratch memory. It runs a single task on this thread, so the kernel may throw.
      run.team.For(1, [&](int64_t, Worker& worker) {
        const std::span pointers(worker.Scratch<const void*>(), inputs.size());
        for (size_t i = 0; i < inputs.size(); ++i) pointers[i] = run.Get<std::byte>(inputs[i]);
        Evaluate(call, pointers, run.Get<std::byte>(output));
      });
    };
    builder.AddStep("reference", std::move(step), scratch);
  };
}

}  // namespace hb::cpu
