#include "runtime/executable.h"

#include "ir/elements.h"
#include "qnn/client/status.h"
#include "runtime/deadline.h"

namespace hb {
namespace {

void* Scratch(std::vector<Blob>& scratch, size_t size) {
  auto bytes = Allocate(size);
  void* data = bytes.get();
  scratch.push_back({std::move(bytes), size});
  return data;
}

void Describe(const qnn::Port& port, abi::Role role, LoadedStage& stage) {
  abi::Tensor& tensor = stage.descriptions.emplace_back(port.name, role, port.type, port.id).tensor;
  tensor.size = port.type.bytes();
  tensor.format = port.format;
}

void ExpectInt32(const InputTensor& input, int64_t count, const std::string& name) {
  WithLane(input.dtype, [&]<class Lane>(Lane) {
    std::vector<Lane> values(count);
    LoadElements(input.dtype, input.data, 0, 1, count, values.data());
    for (const Lane value : values) {
      if (static_cast<double>(value) >= INT32_MIN && static_cast<double>(value) <= INT32_MAX) continue;
      Fail<InvalidArgument>(
          "The {} input '{}' holds {}, which does not fit the backend's int32. Use backend_type=cpu, or keep_on_cpu "
          "for the nodes that read it.",
          NameOf(input.dtype), name, value);
    }
  });
}

}  // namespace

Executable::Executable(Program program, const StageContexts& contexts, std::string name,
                       std::vector<std::string> input_names, RunSettings settings, const Device& device,
                       const Diagnostics& diagnostics)
    : program_(std::move(program)),
      name_(std::move(name)),
      input_names_(std::move(input_names)),
      settings_(settings),
      device_(device),
      diagnostics_(diagnostics),
      slot_types_(program_.slot_count) {
  for (size_t i = 0; i < program_.inputs.size(); ++i) slot_types_[i] = program_.inputs[i].type.dtype;
  for (const Stage& stage : program_.stages) {
    LoadedStage& loaded = *stages_.emplace_back(std::make_shared<LoadedStage>());
    loaded.context = stage.on_cpu ? contexts.cpu : contexts.backend;
    if (!loaded.context) Fail<InvalidBinary>("it lacks the binary for the graph {}", stage.ports.name);
    loaded.context->Expect(loaded.graph = stage.ports.name);
    for (const qnn::Port& port : stage.ports.inputs) {
      Describe(port, abi::Role::kInput, loaded);
      if (port.index >= program_.inputs.size() && port.type.dtype != slot_types_[port.index]) {
        Fail<InvalidBinary>("two stages disagree on the type of {}", port.name);
      }
    }
    for (const qnn::Port& port : stage.ports.outputs) {
      Describe(port, abi::Role::kOutput, loaded);
      slot_types_[port.index] = port.type.dtype;
    }
  }
}

const void* Executable::InputAs(size_t index, const InputTensor& input, DType dtype, std::vector<Blob>& scratch) const {
  const int64_t count = program_.inputs[index].type.count();
  const bool is_wide = input.dtype == DType::kInt64 || input.dtype == DType::kUInt64 || input.dtype == DType::kUInt32;
  if (is_wide && (program_.has_only_int32 || dtype == DType::kInt32)) ExpectInt32(input, count, input_names_[index]);
  if (input.dtype == dtype) return input.data;
  void* converted = Scratch(scratch, count * SizeOf(dtype));
  CastElements(input.dtype, input.data, dtype, converted, count);
  return converted;
}

void Executable::Run(const RunArgs& args) const {
  std::vector<void*> slots(program_.slot_count), outputs(program_.outputs.size());
  for (size_t i = 0; i < args.inputs.size(); ++i) slots[i] = const_cast<void*>(args.inputs[i].data);
  // A stage writes straight into an output where it can. With IO binding, an output may be the buffer of an input.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ProgramOutput& result = program_.outputs[i];
    outputs[i] = args.output(i, result.type);
    const bool is_an_input = std::ranges::find(args.inputs, outputs[i], &InputTensor::data) != args.inputs.end();
    if (result.slot >= std::ssize(args.inputs) && slot_types_[result.slot] == result.type.dtype && !is_an_input)
      slots[result.slot] = outputs[i];
  }
  std::vector<Blob> scratch;
  std::vector<abi::Tensor> tensors;
  for (size_t index = 0; index < stages_.size(); ++index) {
    const qnn::GraphPorts& ports = program_.stages[index].ports;
    tensors.clear();
    tensors.reserve(stages_[index]->descriptions.size());
    for (const qnn::OwnedTensor& description : stages_[index]->descriptions) tensors.push_back(description.tensor);
    auto tensor = tensors.begin();
    for (const qnn::Port& port : ports.inputs) {
      tensor++->data = port.index >= args.inputs.size()
                           ? slots[port.index]
                           : const_cast<void*>(InputAs(port.index, args.inputs[port.index], port.type.dtype, scratch));
    }
    for (const qnn::Port& port : ports.outputs) {
      if (!slots[port.index]) slots[port.index] = Scratch(scratch, port.type.bytes());
      tensor++->data = slots[port.index];
    }
    RunStage(index, tensors, args.pool);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ProgramOutput& result = program_.outputs[i];
    const void* source = result.slot < 0 ? result.constant.data() : slots[result.slot];
    if (source == outputs[i] || result.type.count() == 0) continue;
    if (result.slot < 0 || slot_types_[result.slot] == result.type.dtype) {
      std::memcpy(outputs[i], source, result.type.bytes());
    } else {
      CastElements(slot_types_[result.slot], source, result.type.dtype, outputs[i], result.type.count());
    }
  }
}

void Executable::RunStage(size_t index, std::vector<abi::Tensor>& tensors, const abi::ThreadPool* pool) const {
  const Stage& stage = program_.stages[index];
  const qnn::Backend& backend = stages_[index]->context->backend;
  const Target& target = &backend == device_.target().backend.get() ? device_.target() : CpuTarget();
  const auto what = [&] {
    return fmt::format("{} at {} (stage: executing QNN graph {} of {} on {})", name_,
                       DescribeShapes(input_names_, program_.inputs), index + 1, stages_.size(), target.Describe());
  };
  if (stages_[index]->is_stuck) {
    Fail(
        "{} cannot run: an earlier run of it passed run_timeout_s and never returned. Create a new session, best in a "
        "new process.",
        what());
  }
  const auto report = [&](double seconds) {
    diagnostics_.log.Warn("Still running {} after {:.0f} s. {} run_timeout_s sets a limit.", what(), seconds,
                          target.ExplainSlowness(stage.largest_tensors));
  };
  const auto expect_not_terminated = [&] {
    if (pool && pool->terminate && *pool->terminate) Fail("Running {} was ended by RunOptions.terminate.", what());
  };
  expect_not_terminated();
  qnn::Events events;
  try {
    const Watchdog::Watch watch = diagnostics_.WatchProgress(std::ref(report));
    events = ExecuteWithin(stages_[index], tensors, pool, device_.profile.level, settings_.run_timeout_s);
  } catch (const TimedOut& timeout) {
    Fail("Running {} passed run_timeout_s={}. {} {} Raise run_timeout_s if it is only slow.", what(),
         settings_.run_timeout_s, timeout.what(), target.ExplainSlowness(stage.largest_tensors));
  } catch (const qnn::BackendError& error) {
    expect_not_terminated();
    Fail("Running {}: {}", what(), error.what());
  }
  expect_not_terminated();
  device_.TellOfEvictions(*stages_[index]->context);
  device_.profile.AppendRun(events, stage.sources, backend);
}

}  // namespace hb
