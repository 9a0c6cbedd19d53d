#include "tiers/tiered_graph.h"

#include "base/fork.h"
#include "base/pages.h"

namespace hb {
namespace {

// A run's inputs, which outlast the run.
struct InputCopies {
  explicit InputCopies(std::span<const InputTensor> inputs) {
    shapes.reserve(inputs.size());
    for (const auto& [dtype, shape, data] : inputs) {
      const Shape& dims = shapes.emplace_back(shape.begin(), shape.end());
      tensors.push_back({dtype, dims, bytes.emplace_back(CopyBlob(data, TensorType(dtype, dims).bytes())).data()});
    }
  }

  std::vector<Shape> shapes;
  std::vector<Blob> bytes;
  std::vector<InputTensor> tensors;
};

}  // namespace

TieredGraph::TieredGraph(RunFunction on_cpu, CompileForBackend compile, int runs_before_compiling,
                         Background& background)
    : compile_(std::move(compile)), runs_left_(runs_before_compiling), background_(background) {
  tier_->run = std::make_shared<RunFunction>(std::move(on_cpu));
}

void TieredGraph::Run(const RunArgs& args) {
  std::unique_lock lock(tier_->mutex);
  const std::shared_ptr<const RunFunction> run = tier_->run;
  lock.unlock();
  if (--runs_left_ != 0) return (*run)(args);

  // The outputs may replace the inputs, so those are copied first. The compile starts after the answer, so as not to
  // slow it, and even if these inputs were wrong.
  job_->work = [tier = tier_, compile = std::move(compile_), sample = std::make_shared<InputCopies>(args.inputs)] {
    RunFunction made = compile(sample->tensors);
    if (!made) return;
    std::shared_ptr<const RunFunction> other = std::make_shared<RunFunction>(std::move(made));
    if (const std::lock_guard changing(tier->mutex); other) tier->run.swap(other);
    const ActiveCall call;
    other = nullptr;
    ReleaseFreeMemory();
  };
  try {
    (*run)(args);
  } catch (...) {
    background_.Submit(job_);
    throw;
  }
  background_.Submit(job_);
}

}  // namespace hb
