// The operators and types that are too rare to tune.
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
      // A lone task runs on this thread, so it may throw.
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
