#include "backends/opencl/plan.h"

#include "backends/common/memory_plan.h"
#include "base/error.h"

namespace hb::opencl {
namespace {

constexpr size_t kAlignment = 128;

// The layout of what `report` in kernels/access.cl writes.
struct Fault {
  cl_int step = 0;  // counted from 1; 0 if nothing went wrong
  cl_int size = 0;  // of the axis; 0 for a division by zero
  cl_long index = 0;
};

struct Location {
  int bank = -1;  // -1 for a constant
  size_t offset = 0;
};

struct BankLayout {
  std::vector<Location> locations;  // by buffer
  std::vector<size_t> banks;        // the bytes of each bank
};

// Places the buffers in "banks", which are allocations on the device. A device limits the size of one. So whatever the
// memory planner puts beyond that limit is planned again, in the next bank.
BankLayout LayOut(const std::vector<DeviceBuffer>& buffers, const DeviceInfo& device) {
  BankLayout layout{std::vector<Location>(buffers.size())};
  std::vector<int> waiting;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].constant) continue;
    if (device.pools_tensors) {
      waiting.push_back(static_cast<int>(i));
    } else {
      layout.locations[i].bank = static_cast<int>(layout.banks.size());
      layout.banks.push_back(buffers[i].bytes);
    }
  }
  while (!waiting.empty()) {
    std::vector<backend::Lifetime> lifetimes;
    lifetimes.reserve(waiting.size());
    for (int i : waiting) lifetimes.push_back({buffers[i].bytes, buffers[i].first, buffers[i].last});
    const backend::MemoryPlan plan = backend::PlanMemory(lifetimes, kAlignment);
    size_t& bank_bytes = layout.banks.emplace_back();
    std::vector<int> left;
    for (size_t i = 0; i < waiting.size(); ++i) {
      const size_t end = plan.offsets[i] + lifetimes[i].bytes;
      if (end > device.max_allocation) {
        left.push_back(waiting[i]);
      } else {
        layout.locations[waiting[i]] = {static_cast<int>(layout.banks.size()) - 1, plan.offsets[i]};
        bank_bytes = std::max(bank_bytes, end);
      }
    }
    waiting = std::move(left);
  }
  return layout;
}

class OpenClPlan : public backend::Plan {
 public:
  OpenClPlan(Schedule schedule, const ClTarget& target, std::shared_ptr<Workspace> workspace,
             std::shared_ptr<const std::vector<std::string>> names)
      : device_(target.device),
        schedule_(std::move(schedule)),
        layout_(LayOut(schedule_.buffers, target.info)),
        workspace_(std::move(workspace)),
        names_(std::move(names)),
        table_(device_->NewBuffer(schedule_.table.size() * sizeof schedule_.table[0], schedule_.table.data())) {
    CheckMemory(target.info);
    for (KernelStep& step : schedule_.steps) {
      can_fail_ = can_fail_ || step.can_fail;
      for (KernelOperand& operand : step.operands) {
        operand.at[0] += static_cast<cl_int>(layout_.locations[operand.buffer].offset / operand.element_size);
      }
    }
  }

  void Run(const backend::RunRequest& request) const override {
    const std::lock_guard lock(device_->running);
    Reserve();
    cl_command_queue queue = device_->queue(request.times != nullptr);
    Fault fault;
    std::vector<ClOwned<cl_event>> events;
    try {
      Enqueue(queue, request, fault, events);
    } catch (...) {
      // Commands that are queued already hold the caller's pointers, so they must finish before we return.
      Cl().Finish(queue);
      throw;
    }
    Check(Cl().Finish(queue), "run the graph");
    if (fault.step != 0) Report(fault);
    for (size_t i = 0; i < events.size(); ++i) request.times->push_back(TimeOf(schedule_.steps[i], events[i].get()));
  }

 private:
  void CheckMemory(const DeviceInfo& info) const {
    uint64_t bytes = 0;
    for (size_t bank : layout_.banks) bytes += bank;
    for (const DeviceBuffer& buffer : schedule_.buffers) bytes += buffer.constant ? buffer.bytes : 0;
    if (bytes > info.memory)
      Refuse("the graph needs {}, and {} has {}", HumanBytes(bytes), info.name, HumanBytes(info.memory));
  }

  void Reserve() const {
    auto& banks = workspace_->banks;
    if (banks.size() < layout_.banks.size()) banks.resize(layout_.banks.size());
    for (size_t i = 0; i < layout_.banks.size(); ++i) {
      if (banks[i].bytes >= layout_.banks[i]) continue;
      banks[i] = {};  // Free the old bank first, since there may be no room for both.
      banks[i] = {device_->NewBuffer(layout_.banks[i], nullptr), layout_.banks[i]};
    }
    if (!workspace_->status) workspace_->status = device_->NewBuffer(sizeof(Fault), nullptr);
  }

  cl_mem MemoryOf(int buffer) const {
    const int bank = layout_.locations[buffer].bank;
    return bank < 0 ? schedule_.buffers[buffer].constant->get() : workspace_->banks[bank].memory.get();
  }

  template <class Function, class Pointer>
  void Transfer(Function enqueue, cl_command_queue queue, const DeviceView& view, Pointer host) const {
    const size_t size = SizeOf(view.dtype), offset = layout_.locations[view.buffer].offset + view.offset * size;
    Check(
        enqueue(queue, MemoryOf(view.buffer), CL_FALSE, offset, Product(view.shape) * size, host, 0, nullptr, nullptr),
        "transfer a tensor");
  }

  void Enqueue(cl_command_queue queue, const backend::RunRequest& request, Fault& fault,
               std::vector<ClOwned<cl_event>>& events) const {
    static constexpr Fault kNoFault;
    cl_mem status = workspace_->status.get();
    if (can_fail_) {
      Check(Cl().EnqueueWriteBuffer(queue, status, CL_FALSE, 0, sizeof fault, &kNoFault, 0, nullptr, nullptr),
            "clear the status");
    }
    for (const HostPort& port : schedule_.inputs) {
      Transfer(Cl().EnqueueWriteBuffer, queue, port.view, request.inputs[port.index]);
    }
    for (const KernelStep& step : schedule_.steps) {
      cl_event event = nullptr;
      Launch(queue, step, request.times ? &event : nullptr);
      if (event) events.emplace_back(event);
    }
    for (const HostPort& port : schedule_.outputs) {
      Transfer(Cl().EnqueueReadBuffer, queue, port.view, request.outputs[port.index]);
    }
    if (can_fail_) {
      Check(Cl().EnqueueReadBuffer(queue, status, CL_FALSE, 0, sizeof fault, &fault, 0, nullptr, nullptr),
            "read the status");
    }
  }

  void Launch(cl_command_queue queue, const KernelStep& step, cl_event* event) const {
    cl_kernel kernel = step.program->kernel.get();
    cl_uint index = 0;
    const auto pass = [&](size_t size, const void* value) {
      Check(Cl().SetKernelArg(kernel, index++, size, value), "set a kernel's argument");
    };
    const auto pass_memory = [&](cl_mem memory) { pass(sizeof(cl_mem), &memory); };
    pass_memory(table_.get());
    if (step.can_fail) pass_memory(workspace_->status.get());
    for (const KernelOperand& operand : step.operands) {
      pass_memory(MemoryOf(operand.buffer));
      pass(sizeof operand.at, operand.at.data());
    }
    for (const ValueArgument& number : step.numbers) pass(number.size, number.bytes.data());
    const cl_int status =
        Cl().EnqueueNDRangeKernel(queue, kernel, 1, nullptr, &step.items, &step.group_size, 0, nullptr, event);
    if (status != CL_SUCCESS) Check(status, fmt::format("launch the kernel {}", step.family));
  }

  std::string NamesOf(const KernelStep& step, std::string_view before_each) const {
    std::string text;
    for (size_t i = 0; names_ && i < step.origins.size(); ++i)
      text.append(before_each).append((*names_)[step.origins[i]]);
    return text;
  }

  [[noreturn]] void Report(const Fault& fault) const {
    const std::string names = NamesOf(schedule_.steps.at(fault.step - 1), ", ");
    const std::string where = names.empty() ? "" : names.substr(2) + ": ";
    if (fault.size == 0) Fail<InvalidArgument>("{}integer division by zero", where);
    Fail<InvalidArgument>("{}index {} is out of range for a size of {}", where, fault.index, fault.size);
  }

  backend::StepTime TimeOf(const KernelStep& step, cl_event event) const {
    const auto start = Query<cl_ulong>(Cl().GetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
    const auto end = Query<cl_ulong>(Cl().GetEventProfilingInfo, event, CL_PROFILING_COMMAND_END);
    return {std::string(step.family) + NamesOf(step, "\n"), (end - start + 500) / 1000};
  }

  std::shared_ptr<ClDevice> device_;
  Schedule schedule_;
  BankLayout layout_;
  std::shared_ptr<Workspace> workspace_;
  std::shared_ptr<const std::vector<std::string>> names_;
  ClOwned<cl_mem> table_;
  bool can_fail_ = false;
};

}  // namespace

std::unique_ptr<backend::Plan> MakePlan(Schedule schedule, const ClTarget& target, std::shared_ptr<Workspace> workspace,
                                        std::shared_ptr<const std::vector<std::string>> names) {
  return std::make_unique<OpenClPlan>(std::move(schedule), target, std::move(workspace), std::move(names));
}

}  // namespace hb::opencl
