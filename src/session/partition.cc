#include "session/partition.h"

#include "compile/build.h"
#include "compile/tune/search.h"
#include "ir/serialize.h"
#include "partition/support.h"
#include "session/setup.h"

namespace hb {

Partition::Partition(Setup& setup, Subgraph subgraph, std::vector<bool> specialized, Buckets buckets,
                     OpenOnOrt open_on_ort)
    : setup_(setup),
      subgraph_(std::move(subgraph)),
      specialized_(std::move(specialized)),
      buckets_(std::move(buckets)),
      open_on_ort_(std::move(open_on_ort)) {}

void Partition::Add(Program program, const std::shared_ptr<qnn::Context>& context,
                    const std::shared_ptr<qnn::Context>& cpu_context) {
  InputSpecs inputs = program.inputs;
  declared_.push_back(std::make_shared<Specialization>(
      Specialization{std::move(inputs), Load(std::move(program), context, cpu_context)}));
}

RunFunction Partition::Load(Program program, const std::shared_ptr<qnn::Context>& context,
                            const std::shared_ptr<qnn::Context>& cpu_context) const {
  auto executable = std::make_shared<const Executable>(setup_, subgraph_.name, subgraph_.input_names,
                                                       std::move(program), context, cpu_context);
  return [executable = std::move(executable)](const RunArgs& args) { executable->Run(args); };
}

RunFunction Partition::CompileFor(const Target& target, const InputSpecs& specs) {
  std::vector<LoweredGraph> lowered_graphs;
  lowered_graphs.push_back(LowerTuned(subgraph_, specs, target, setup_));
  CompiledModel model = Build(setup_, target, lowered_graphs, {});
  return Load(std::move(model.programs[0]), model.context, model.cpu_context);
}

RunFunction Partition::CompileOrFallBack(const InputSpecs& specs) {
  const Target& target = setup_.target();
  if (setup_.options.disable_cpu_ep_fallback) return CompileFor(target, specs);
  try {
    try {
      return CompileFor(target, specs);
    } catch (const Unsupported& refusal) {
      if (target.dialect() == onnx::Dialect::kOwnCpu) throw;
      RunFunction run = CompileFor(CpuTarget(), specs);
      if (!has_warned_of_cpu_.exchange(true)) {
        setup_.WarnOnce(fmt::format("{} Our CPU backend runs such shapes.", refusal.what()));
      }
      return run;
    }
  } catch (const Unsupported& refusal) {
    return FallBackToOrt(refusal);
  } catch (const InvalidArgument& refusal) {
    // The inputs are most likely wrong, and ONNX Runtime is the judge of that. But some of its kernels abort the
    // process on an empty tensor.
    if (std::ranges::any_of(specs, [](const InputSpec& input) { return input.type.count() == 0; })) throw;
    return FallBackToOrt(refusal);
  }
}

// `refusal` is the exception that is being handled. The caller gets it if ONNX Runtime fails too.
RunFunction Partition::FallBackToOrt(const Error& refusal) {
  const std::exception_ptr failure = std::current_exception();
  try {
    if (!on_ort_) on_ort_ = open_on_ort_(*subgraph_.model);
  } catch (const Error&) {
    std::rethrow_exception(failure);
  }
  return [this, failure, reason = std::string(refusal.what())](const RunArgs& args) {
    try {
      on_ort_(args);
    } catch (const Error&) {
      std::rethrow_exception(failure);
    }
    if (has_warned_of_ort_.exchange(true)) return;
    setup_.WarnOnce(reason + " ONNX Runtime's CPU provider runs such shapes, on one thread.");
    setup_.report.Write();
  };
}

InputSpecs Partition::SpecsOf(std::span<const InputTensor> inputs) const {
  InputSpecs specs;
  specs.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto& [type, value] =
        specs.emplace_back(InputSpec{{inputs[i].dtype, {inputs[i].shape.begin(), inputs[i].shape.end()}}});
    if (i < specialized_.size() && specialized_[i] && type.count() <= kMaxSpecializedElements) {
      value = type.count() > 0 ? std::string(static_cast<const char*>(inputs[i].data), type.bytes()) : "";
    }
  }
  return specs;
}

Partition::SpecializationPtr Partition::Find(std::span<const InputTensor> inputs) {
  const auto takes = [&](const SpecializationPtr& known) { return Fit(inputs, known->inputs); };
  if (const auto found = std::find_if(declared_.begin(), declared_.end(), takes); found != declared_.end())
    return *found;
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(recent_.begin(), recent_.end(), takes);
  if (found == recent_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found);
  return *found;
}

Partition::SpecializationPtr Partition::Specialize(std::span<const InputTensor> inputs) {
  InputSpecs specs = SpecsOf(inputs);
  if (setup_.options.enable_htp_prepare_only) {
    Fail("This session cannot run: enable_htp_prepare_only=1 only writes the context model. Load that model instead.");
  }
  if (!subgraph_.model) {
    std::vector<std::string> known;
    known.reserve(declared_.size());
    for (const SpecializationPtr& declared : declared_)
      known.push_back("[" + DescribeShapes(subgraph_.input_names, declared->inputs) + "]");
    Fail<InvalidArgument>(
        "{} was not compiled for {}. It has {}. Compile the original model with this shape in the option shapes or "
        "shape_buckets.",
        subgraph_.name, DescribeShapes(subgraph_.input_names, specs), Enumerate(known, 32));
  }
  const std::lock_guard compiling(compile_mutex_);
  if (SpecializationPtr meanwhile = Find(inputs)) return meanwhile;
  const Target& target = setup_.target();
  const auto limit = static_cast<size_t>(setup_.options.max_cached_shapes);
  if (target.compiles_binaries()) {
    setup_.log.Warn(
        "Compiling {} for a new shape: {}.{}", subgraph_.name, DescribeShapes(subgraph_.input_names, specs),
        ++compiled_ > 3 && buckets_.empty() ? " The option shape_buckets would serve many shapes with a few." : "");
  }
  RunFunction run = CompileOrFallBack(specs);
  auto made = std::make_shared<Specialization>(Specialization{std::move(specs), std::move(run)});
  setup_.report.Write();
  // Eviction comes last, so that the weights that our backends share between shapes always have an owner.
  std::list<SpecializationPtr> evicted;
  const std::lock_guard lock(mutex_);
  recent_.push_front(made);
  if (recent_.size() > limit) evicted.splice(evicted.begin(), recent_, std::prev(recent_.end()));
  return made;
}

void Partition::RunExactly(const RunArgs& args) {
  const SpecializationPtr known = Find(args.inputs);
  (known ? known : Specialize(args.inputs))->run(args);
}

CropShape Partition::CropFor(const RunArgs& args, const std::vector<Shape>& padded) {
  if (!subgraph_.model) {
    return [&](size_t output, Shape shape) {
      for (const Bucket& bucket : buckets_) {
        for (const auto [tensor, axis] : bucket.outputs) {
          if (tensor == output) shape.at(axis) = args.inputs[bucket.inputs[0].tensor].shape[bucket.inputs[0].axis];
        }
      }
      return shape;
    };
  }
  constexpr size_t kMaxRemembered = 4096;
  const InputSpecs specs = SpecsOf(args.inputs);
  ByteWriter key;
  for (const auto& [type, value] : specs) {
    Put(key, type);
    key.PutText(value.value_or(""));
  }
  const std::lock_guard lock(bucket_mutex_);
  if (!checked_paddings_.contains(padded)) CheckPadding(subgraph_, specs, args, padded, setup_);
  checked_paddings_.insert(padded);
  if (output_shapes_.size() > kMaxRemembered) output_shapes_.clear();
  std::vector<Shape>& shapes = output_shapes_[key.bytes];
  if (shapes.empty()) {
    const std::unique_ptr<Graph> graph = ImportAt(subgraph_, specs, onnx::Dialect::kOwnCpu);
    for (Value output : graph->outputs) shapes.push_back(output.shape());
  }
  return [shapes](size_t output, const Shape&) { return shapes[output]; };
}

void Partition::Run(const RunArgs& args) {
  const auto padded = PaddedShapes(buckets_, args.inputs, [&](const Bucket& bucket, int64_t size) {
    if (!subgraph_.model) return;
    setup_.WarnOnce(
        fmt::format("{}={} is beyond the largest of shape_buckets, {}, so that size is compiled for itself.",
                    bucket.dim, size, bucket.sizes.back()));
  });
  if (!padded) return RunExactly(args);
  CropShape crop;
  try {
    crop = CropFor(args, *padded);
  } catch (const Unsupported&) {
    // Without an import at these shapes, nothing tells how to cut the outputs back.
    return RunExactly(args);
  }
  RunPadded(args, *padded, crop, [&](const RunArgs& wide) { RunExactly(wide); });
}

}  // namespace hb
