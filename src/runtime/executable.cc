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
      slot_types_(program_.slot_count),
      guards_(program_.stages.size() + 1) {
  std::vector<size_t> writers(program_.slot_count);
  for (size_t i = 0; i < program_.inputs.size(); ++i) slot_types_[i] = program_.inputs[i].type;
  for (const Stage& stage : program_.stages) {
    LoadedStage& loaded = *stages_.emplace_back(std::make_shared<LoadedStage>());
    loaded.context = contexts.Of(stage);
    if (!loaded.context) Fail<InvalidBinary>("it lacks the binary for the graph {}", stage.ports.name);
    loaded.context->Expect(loaded.graph = stage.ports.name);
    for (const qnn::Port& port : stage.ports.inputs) Describe(port, abi::Role::kInput, loaded);
    for (const qnn::Port& port : stage.ports.outputs) {
      Describe(port, abi::Role::kOutput, loaded);
      slot_types_[port.index] = port.type;
      writers[port.index] = stages_.size();
    }
    work_.all += stage.work;
    if (!stage.on_cpu && &loaded.context->backend == device.target().backend.get()) work_.on_backend += stage.work;
  }
  for (const SlotGuard& guard : program_.guards) {
    if (settings.checks_guards) guards_[writers[guard.slot]].push_back(guard);
  }
}

const void* Executable::SlotAs(int slot, const void* data, const TensorType& type, bool is_for_backend,
                               std::vector<Blob>& scratch) const {
  const DType held = slot_types_[slot].dtype;
  const bool is_wide = held == DType::kInt64 || held == DType::kUInt64 || held == DType::kUInt32;
  if (is_wide && ((is_for_backend && program_.has_only_int32) || type.dtype == DType::kInt32)) {
    const BoundsCheck int32{.low = INT32_MIN, .high = INT32_MAX};
    if (const std::optional<double> value = int32.Offender(ScanRange(held, data, type.count()))) {
      Fail<InvalidArgument>(
          "The {} {} holds {:.0f}, which does not fit the backend's int32. Use backend_type=cpu, or keep_on_cpu for "
          "the "
          "nodes that read it.",
          NameOf(held), slot < input_names_.size() ? "input '" + input_names_[slot] + "'" : "result of a host part",
          *value);
    }
  }
  if (held == type.dtype) return data;
  void* converted = Scratch(scratch, type.bytes());
  CastElements(held, data, type.dtype, converted, type.count());
  return converted;
}

void Executable::CheckGuards(std::span<const SlotGuard> guards, std::span<void* const> slots,
                             std::span<const ValueRange> input_ranges, const RunMode& mode) const {
  for (const auto& [slot, check] : guards) {
    const TensorType& type = slot_types_[slot];
    const auto* first = static_cast<const std::byte*>(slots[slot]) + check.first * SizeOf(type.dtype);
    const std::optional<double> value =
        check.Offender(slot < input_ranges.size() && check.stride == 1
                           ? input_ranges[slot]
                           : ScanRange(type.dtype, first, type.count() / check.stride, check.stride));
    if (!value || (mode.tripped && *mode.tripped)) continue;
    const std::string text = fmt::format(
        "{} gives no answer, since it would be wrong: {} holds {:.6g}, and {}. If such inputs are valid, run the "
        "original model, or give them to `hexbridge compile` with --input.",
        name_, check.what, *value, check.why);
    if (!mode.tripped) throw GuardTripped(text, check.what, *value);
    mode.tripped->emplace(text, check.what, *value);
  }
}

std::optional<GuardTripped> Executable::CheckInputs(std::span<const InputTensor> inputs,
                                                    std::span<const ValueRange> ranges) const {
  std::vector<void*> slots;
  slots.reserve(inputs.size());
  for (const InputTensor& input : inputs) slots.push_back(const_cast<void*>(input.data));
  std::optional<GuardTripped> tripped;
  CheckGuards(guards_[0], slots, ranges, {&tripped});
  return tripped;
}

void Executable::Run(const RunArgs& args, const RunMode& mode) const {
  std::vector<void*> slots(program_.slot_count), outputs(program_.outputs.size());
  // An empty input, such as a cache before its first token, may have no address, and backends demand one.
  alignas(std::max_align_t) std::byte nothing{};
  for (size_t i = 0; i < args.inputs.size(); ++i)
    slots[i] = args.inputs[i].data ? const_cast<void*>(args.inputs[i].data) : &nothing;
  CheckGuards(guards_[0], slots, args.ranges, mode);

  // A stage writes straight into an output where it can.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ProgramOutput& result = program_.outputs[i];
    outputs[i] = args.output(i, result.type);
    const bool is_direct = result.slot >= std::ssize(args.inputs) &&
                           slot_types_[result.slot].dtype == result.type.dtype &&
                           !OverlapsAnInput(args.inputs, outputs[i], result.type.bytes());
    if (is_direct) slots[result.slot] = outputs[i];
  }

  std::vector<Blob> scratch;
  std::vector<abi::Tensor> tensors;
  for (size_t index = 0; index < stages_.size(); ++index) {
    const Stage& stage = program_.stages[index];
    tensors.clear();
    tensors.reserve(stages_[index]->descriptions.size());
    for (const qnn::OwnedTensor& description : stages_[index]->descriptions) tensors.push_back(description.tensor);
    auto tensor = tensors.begin();
    for (const qnn::Port& port : stage.ports.inputs) {
      tensor++->data =
          const_cast<void*>(SlotAs(port.index, slots[port.index], port.type, !stage.is_host_part, scratch));
    }
    for (const qnn::Port& port : stage.ports.outputs) {
      if (!slots[port.index]) slots[port.index] = Scratch(scratch, port.type.bytes());
      tensor++->data = slots[port.index];
    }
    RunStage(index, tensors, args.pool, mode.is_profiled);
    CheckGuards(guards_[index + 1], slots, args.ranges, mode);
  }

  for (size_t i = 0; i < outputs.size(); ++i) {
    const ProgramOutput& result = program_.outputs[i];
    const void* source = result.slot < 0 ? result.constant.data() : slots[result.slot];
    if (source == outputs[i] || result.type.count() == 0) continue;
    if (result.slot < 0 || slot_types_[result.slot].dtype == result.type.dtype) {
      std::memcpy(outputs[i], source, result.type.bytes());
    } else {
      CastElements(slot_types_[result.slot].dtype, source, result.type.dtype, outputs[i], result.type.count());
    }
  }
}

void Executable::RunStage(size_t index, std::vector<abi::Tensor>& tensors, const abi::ThreadPool* pool,
                          bool is_profiled) const {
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
    // A stage that computes its own indices may fail on one before their guard can see it.
    for (const auto& [slot, check] : guards_[index + 1]) {
      if (IsFloat(slot_types_[slot].dtype)) continue;
      throw GuardTripped(
          fmt::format("Running {}: {} Perhaps {} is out of range: {}.", what(), error.what(), check.what, check.why),
          "", 0);
    }
    Fail("Running {}: {}", what(), error.what());
  }
  expect_not_terminated();
  device_.TellOfEvictions(*stages_[index]->context);
  if (is_profiled) device_.profile.AppendRun(events, stage.sources, backend);
}

}  // namespace hb
