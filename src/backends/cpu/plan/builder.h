// Assembles a plan, one fusion after another. A fusion is a set of nodes that are computed together, usually by one
// step. It asks the builder where its operands are and where its result goes, and then adds its steps. Whatever it
// reads or writes stays alive during all of those steps.
#pragma once

#include "backends/common/memory_plan.h"
#include "backends/cpu/plan/plan.h"
#include "backends/cpu/plan/weight_store.h"

namespace hb::cpu {

// The packed weights that a step starts on. They are `parts` pieces, `stride` bytes apart, which the threads share out
// in order, and a thread first reads `bytes` of its first piece.
struct FirstWeights {
  Ref at;
  int64_t parts = 0, stride = 0;
  size_t bytes = 0;

  // What to prefetch during task `index` of `tasks` in the step before. It is empty unless the task is a thread's last.
  std::span<const std::byte> During(const Run& run, int64_t index, int64_t tasks) const {
    const int64_t threads = std::min(run.team.size(), tasks), thread = CeilDiv((index + 1) * threads, tasks) - 1;
    if (!at || Share(tasks, threads, thread).end != index + 1) return {};
    return {run.Get<std::byte>(at) + parts / threads * thread * stride, bytes};
  }
};

class PlanBuilder {
 public:
  // `order` must be graph.Order().
  PlanBuilder(CpuPlan& plan, WeightStore& weights, const Graph& graph, const Values& order);

  const Machine& machine() const { return plan_.machine; }
  WeightStore& weights() const { return weights_; }
  // Whether the graph has too many weights for them to stay in a cache from one run to the next.
  bool StreamsWeights() const { return constant_bytes_ > 8 * machine().caches.level2; }

  // Returns where `value` is. If that does not fit `layout`, it first adds a step that copies the value.
  const View& Read(Value value, Layout layout = Layout::kAny);
  Matrix ReadRows(Value value) { return Read(value, Layout::kRows).AsMatrix(); }
  // Returns null for an absent operand.
  Ref ReadDense(Value value) { return value ? Read(value, Layout::kDense).at : Ref(); }
  // Returns `view` if it fits `layout`. Otherwise it adds a step that makes a dense copy, and returns that.
  View Arrange(View view, Layout layout);

  // Returns where the fusion must write `node`. That is its preferred output, if it has one that fits `layout`: its
  // place in the Concat, Transpose or graph output that it feeds.
  //
  // `in_place_input` offers an operand's memory for the result, which takes it if nothing else needs it. The fusion
  // must have read that operand exactly once, before this call, and may use each of its elements only for the same
  // element of the result.
  const View& Write(Value node, Layout layout, Value in_place_input = {});
  Matrix WriteRows(Value node, Value in_place_input = {}) {
    return Write(node, Layout::kRows, in_place_input).AsMatrix();
  }
  // Says that `node` is `view` of memory that exists already, so that it needs no step.
  void Alias(Value node, View view) { views_[node->id] = std::move(view); }

  // Returns a dense buffer. It lives only for this fusion, unless a node is made its alias.
  View Temporary(int64_t element_size, Shape shape);
  // Returns a read-only buffer of zeros.
  Ref Zeros(size_t bytes);
  // Makes `data` a read-only buffer of the plan, which keeps `owner` alive.
  Ref Keep(std::shared_ptr<const void> owner, const void* data);

  // Tells the last step that called this what to prefetch as it ends. The next call does the same for this step, by
  // filling in the result.
  std::shared_ptr<const FirstWeights> Announce(const FirstWeights& weights) {
    if (upcoming_) *upcoming_ = weights;
    return upcoming_ = std::make_shared<FirstWeights>();
  }

  // Appends a step. `kernel` is its label in profiles, and `scratch_bytes` is the scratch that each thread needs.
  void AddStep(const char* kernel, StepFunction run, size_t scratch_bytes = 0);

  // The builder judges from the sizes of tensors whether a run needs threads. A step that does more work than its
  // result shows, such as a loop, calls this.
  void WantThreads() { plan_.wants_threads = true; }

  // BuildPlan calls this after each fusion. Profiles credit `nodes` to the fusion's last step, or to the next step if
  // it has none.
  void EndFusion(std::span<const Value> nodes);
  // BuildPlan calls this last. It copies the outputs that are not in place yet, and lays out the arena.
  void Finish(const Values& outputs);

 private:
  struct Usage {
    backend::Lifetime lifetime{0, -1, -1};
    int touches = 0;  // how often the last fusion that needed the buffer read or wrote it
  };

  Ref AddBuffer(Buffer buffer, size_t bytes = 0);
  View DenseView(Ref at, const TensorType& type);
  const View& Touch(const View& view);
  void FindPreferredOutputs(const Values& outputs, const Values& order);
  Ref Load(Value constant);

  CpuPlan& plan_;
  WeightStore& weights_;
  std::vector<View> views_, preferred_outputs_;  // by node: where it is, and where a later node would like it to be
  std::vector<Usage> usages_;                    // by buffer
  std::vector<View> outputs_;
  std::shared_ptr<FirstWeights> upcoming_;
  int fusion_ = 0, in_place_buffer_ = -1;
  size_t labelled_steps_ = 0;
  int64_t elements_ = 0, constant_bytes_ = 0;
};

}  // namespace hb::cpu
