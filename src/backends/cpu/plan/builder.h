// Puts a plan together, one fusion after another. Whatever a fusion reads or writes is kept for all of its steps.
#pragma once

#include "backends/common/memory_plan.h"
#include "backends/cpu/plan/plan.h"
#include "backends/cpu/plan/weight_store.h"

namespace hb::cpu {

class PlanBuilder {
 public:
  // `order` is the graph's.
  PlanBuilder(CpuPlan& plan, WeightStore& weights, const Graph& graph, const Values& order);

  const Machine& machine() const { return plan_.machine; }
  WeightStore& weights() const { return weights_; }

  // Where `value` is. If that does not fit `layout`, a step copies it first.
  const View& Read(Value value, Layout layout = Layout::kAny);
  Matrix ReadRows(Value value) { return Read(value, Layout::kRows).AsMatrix(); }
  // Null for an absent operand.
  Ref ReadDense(Value value) { return value ? Read(value, Layout::kDense).at : Ref(); }
  // `view`, or a dense copy if it does not fit `layout`.
  View Arrange(View view, Layout layout);

  // Where to put `node`: straight into the Concat, Transpose or graph output that it feeds, if that fits `layout`.
  // `spent` is an operand, read once and before this call, of which each element is used only for the same element of
  // the result. If nothing else needs it, the result takes its memory.
  const View& Write(Value node, Layout layout, Value in_place_input = {});
  Matrix WriteRows(Value node, Value in_place_input = {}) {
    return Write(node, Layout::kRows, in_place_input).AsMatrix();
  }
  // For a node that needs no step.
  void Alias(Value node, View view) { views_[node->id] = std::move(view); }

  // Dense, and for this fusion alone unless a node is made its alias.
  View Temporary(int64_t element_size, Shape shape);
  Ref Zeros(size_t bytes);
  // The plan keeps `owner`.
  Ref Keep(std::shared_ptr<const void> owner, const void* data);

  // `scratch_bytes` is what each Worker needs.
  void AddStep(const char* kernel, StepFunction run, size_t scratch_bytes = 0);

  // For a step that does more work than its result shows: the run then borrows threads.
  void WantThreads() { plan_.wants_threads = true; }

  // For the driver. The fusion's last step is labelled with `nodes`; if it has none, the next step is.
  void EndFusion(std::span<const Value> nodes);
  void Finish(const Values& outputs);

 private:
  struct Usage {
    backend::Lifetime lifetime{0, -1, -1};
    int touches = 0;  // by the last fusion that needed it
  };

  Ref AddBuffer(Buffer buffer, size_t bytes = 0);
  View DenseView(Ref at, const TensorType& type);
  const View& Touch(const View& view);
  void FindPreferredOutputs(const Values& outputs, const Values& order);
  Ref Load(Value constant);

  CpuPlan& plan_;
  WeightStore& weights_;
  std::vector<View> views_, preferred_outputs_;  // by node; a home is where a later node would like to find it
  std::vector<Usage> usages_;                    // by buffer
  std::vector<View> outputs_;
  int fusion_ = 0, in_place_buffer_ = -1;
  size_t labelled_steps_ = 0;
  int64_t elements_ = 0;
};

}  // namespace hb::cpu
