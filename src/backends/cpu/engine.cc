#include "backends/cpu/engine.h"

#include "backends/cpu/prepare.h"
#include "backends/cpu/select.h"
#include "qnn/abi/interface.h"

namespace hb::cpu {
namespace {

class CpuEngine : public backend::Engine {
 public:
  explicit CpuEngine(const Machine& machine) : machine_(machine) {}

  // No node is refused, because the reference kernels run whatever has no faster step.
  void Validate(Value) const override {}

  std::unique_ptr<backend::Plan> Compile(Graph& graph) override {
    Prepare(graph, machine_);
    auto plan = std::make_unique<CpuPlan>(machine_);
    BuildPlan(graph, weights_, *plan);
    plan->workspaces.emplace(workspaces_, plan->arena_bytes + plan->scratch_bytes);
    return plan;
  }

 private:
  const Machine machine_;
  WeightStore weights_;
  Workspaces workspaces_;
};

}  // namespace

std::unique_ptr<backend::Engine> MakeEngine(const Machine& machine) { return std::make_unique<CpuEngine>(machine); }

}  // namespace hb::cpu

namespace hb::backend {

const Identity kIdentity{abi::kCpuBackend, "Hexbridge CPU"};

std::unique_ptr<Engine> MakeEngine(const abi::BackendSettings&) {
  return cpu::MakeEngine(cpu::MachineFor(ChosenIsa()));
}

}  // namespace hb::backend
