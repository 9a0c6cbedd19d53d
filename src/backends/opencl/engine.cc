#include "backends/opencl/engine.h"

#include "backends/opencl/formulas.h"
#include "backends/opencl/plan.h"
#include "backends/opencl/prepare.h"
#include "base/error.h"
#include "ir/op_table.h"
#include "ir/quantized.h"
#include "qnn/abi/interface.h"

namespace hb::opencl {
namespace {

bool NeedsFloats(Op op) {
  using enum Op;
  return op == kSoftmax || op == kLogSoftmax || op == kLayerNorm || op == kRmsNorm || op == kInstanceNorm ||
         op == kGroupNorm || op == kResizeBilinear || op == kBlockMatMul;
}

class OpenClEngine : public backend::Engine {
 public:
  OpenClEngine(const DeviceInfo& info, const abi::BackendSettings& settings)
      : target_{ClDevice::Open(info), info, settings.use_fp16 != 0,
                settings.cache_folder ? PathOf(settings.cache_folder) : Path()} {}

  void Validate(Value node) const override {
    ExpectStorable(node.type(), target_.info);
    for (Value input : node->inputs) ExpectStorable(input.type(), target_.info);
    if (node.is(Op::kGridSample) || node.is(Op::kLrn) || node.is(Op::kAttention))
      Refuse("there is no kernel for {}", Def(node.op()).name);
    if (node->inputs.empty() || TouchesQuant(node)) return;
    const DType dtype = node->inputs.back().dtype();
    const bool is_defined = Has(node.op(), kElementwise) ? HasFormula(node) : IsFloat(dtype) || !NeedsFloats(node.op());
    if (!is_defined) Refuse("{} is not defined for {}", Def(node.op()).name, NameOf(dtype));
  }

  std::unique_ptr<backend::Plan> Compile(Graph& graph) override {
    for (Value node : graph.Order()) Validate(node);
    Prepare(graph);
    return MakePlan(MakeSchedule(graph, target_), target_, SharedWorkspace(), graph.origin_names);
  }

 private:
  std::shared_ptr<Workspace> SharedWorkspace() {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Workspace> workspace = workspace_.lock();
    if (!workspace) workspace_ = workspace = std::make_shared<Workspace>();
    return workspace;
  }

  ClTarget target_;
  std::mutex mutex_;
  std::weak_ptr<Workspace> workspace_;
};

const char* DescribeDevices() {
  static thread_local std::string text;
  try {
    text = ToString(ListDevices());
  } catch (const std::exception& error) {
    text = error.what();
  }
  return text.c_str();
}

}  // namespace

std::unique_ptr<backend::Engine> MakeEngineOn(const DeviceInfo& info, const abi::BackendSettings& settings) {
  return std::make_unique<OpenClEngine>(info, settings);
}

}  // namespace hb::opencl

namespace hb::backend {

const Identity kIdentity{abi::kGpuBackend, "Hexbridge OpenCL", opencl::DescribeDevices};

std::unique_ptr<Engine> MakeEngine(const abi::BackendSettings& settings) {
  return opencl::MakeEngineOn(opencl::ChooseDevice(settings.device_id), settings);
}

}  // namespace hb::backend
