#include "session/partition.h"

#include "compile/build.h"
#include "compile/tune/search.h"
#include "ir/serialize.h"
#include "partition/support.h"
#include "session/setup.h"

namespace hb {

Partition::Partition(Setup& setup, Source source, std::vector<bool> baked, Buckets buckets, OpenOnOrt open_on_ort)
    : setup_(setup),
      source_(std::move(source)),
      baked_(std::move(baked)),
      buckets_(std::move(buckets)),
      open_on_ort_(std::move(open_on_ort)) {}

void Partition::Add(Program program, const std::shared_ptr<qnn::Context>& context,
                    const std::shared_ptr<qnn::Context>& cpu_context) {
  Arguments inputs = program.inputs;
  declared_.push_back(std::make_shared<Specialization>(
      Specialization{std::move(inputs), Load(std::move(program), context, cpu_context)}));
}

RunFunction Partition::Load(Program program, const std::shared_ptr<qnn::Context>& context,
                            const std::shared_ptr<qnn::Context>& cpu_context) const {
  auto executable = std::make_shared<const Executable>(setup_, source_.name, source_.input_names, std::move(program),
                                                       context, cpu_context);
  return [executable = std::move(executable)](const Io& io) { executable->Run(io); };
}

RunFunction Partition::CompileFor(const Target& target, const Arguments& arguments) {
  std::vector<Draft> drafts;
  drafts.push_back(TunedDraft(source_, arguments, target, setup_));
  Built built = Build(setup_, target, drafts, {});
  return Load(std::move(built.programs[0]), built.context, built.cpu_context);
}

RunFunction Partition::CompileOrFallBack(const Arguments& arguments) {
  const Target& target = setup_.target();
  if (setup_.options.disable_cpu_ep_fallback) return CompileFor(target, arguments);
  try {
    try {
      return CompileFor(target, arguments);
    } catch (const Unsupported& refusal) {
      if (target.dialect() == onnx::Dialect::kOwnCpu) throw;
      RunFunction run = CompileFor(CpuTarget(), arguments);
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
    if (std::ranges::any_of(arguments, [](const Argument& input) { return input.type.count() == 0; })) throw;
    return FallBackToOrt(refusal);
  }
}

// `refusal` is the exception that is being handled. The caller gets it if ONNX Runtime fails too.
RunFunction Partition::FallBackToOrt(const Error& refusal) {
  const std::exception_ptr failure = std::current_exception();
  try {
    if (!on_ort_) on_ort_ = open_on_ort_(*source_.model);
  } catch (const Error&) {
    std::rethrow_exception(failure);
  }
  return [this, failure, reason = std::string(refusal.what())](const Io& io) {
    try {
      on_ort_(io);
    } catch (const Error&) {
      std::rethrow_exception(failure);
    }
    if (has_warned_of_ort_.exchange(true)) return;
    setup_.WarnOnce(reason + " ONNX Runtime's CPU provider runs such shapes, on one thread.");
    setup_.report.Write();
  };
}

Arguments Partition::ArgumentsOf(std::span<const InputTensor> inputs) const {
  Arguments arguments;
  arguments.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto& [type, value] =
        arguments.emplace_back(Argument{{inputs[i].dtype, {inputs[i].shape.begin(), inputs[i].shape.end()}}});
    if (i < baked_.size() && baked_[i] && type.count() <= kMaxBakedElements) {
      value = type.count() > 0 ? std::string(static_cast<const char*>(inputs[i].data), type.bytes()) : "";
    }
  }
  return arguments;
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

Partition::SpecializationPtr Partition::Specialise(std::span<const InputTensor> inputs) {
  Arguments arguments = ArgumentsOf(inputs);
  if (setup_.options.enable_htp_prepare_only) {
    Fail("This session cannot run: enable_htp_prepare_only=1 only writes the context model. Load that model instead.");
  }
  if (!source_.model) {
    std::vector<std::string> known;
    known.reserve(declared_.size());
    for (const SpecializationPtr& declared : declared_)
      known.push_back("[" + DescribeShapes(source_.input_names, declared->inputs) + "]");
    Fail<InvalidArgument>(
        "{} was not compiled for {}. It has {}. Compile the original model with this shape in the option shapes or "
        "shape_buckets.",
        source_.name, DescribeShapes(source_.input_names, arguments), Enumerate(known, 32));
  }
  const std::lock_guard compiling(compile_mutex_);
  if (SpecializationPtr meanwhile = Find(inputs)) return meanwhile;
  const Target& target = setup_.target();
  const auto limit = static_cast<size_t>(setup_.options.max_cached_shapes);
  if (target.compiles_binaries()) {
    setup_.log.Warn(
        "Compiling {} for a new shape: {}.{}", source_.name, DescribeShapes(source_.input_names, arguments),
        ++compiled_ > 3 && buckets_.empty() ? " The option shape_buckets would serve many shapes with a few." : "");
  }
  RunFunction run = CompileOrFallBack(arguments);
  auto made = std::make_shared<Specialization>(Specialization{std::move(arguments), std::move(run)});
  setup_.report.Write();
  // Eviction comes last, so that the weights that our backends share between shapes always have an owner.
  std::list<SpecializationPtr> evicted;
  const std::lock_guard lock(mutex_);
  recent_.push_front(made);
  if (recent_.size() > limit) evicted.splice(evicted.begin(), recent_, std::prev(recent_.end()));
  return made;
}

void Partition::RunExactly(const Io& io) {
  const SpecializationPtr known = Find(io.inputs);
  (known ? known : Specialise(io.inputs))->run(io);
}

CutShape Partition::CutFor(const Io& io, const std::vector<Shape>& padded) {
  if (!source_.model) {
    return [&](size_t output, Shape shape) {
      for (const Bucket& bucket : buckets_) {
        for (const auto [tensor, axis] : bucket.outputs) {
          if (tensor == output) shape.at(axis) = io.inputs[bucket.inputs[0].tensor].shape[bucket.inputs[0].axis];
        }
      }
      return shape;
    };
  }
  constexpr size_t kMaxRemembered = 4096;
  const Arguments arguments = ArgumentsOf(io.inputs);
  ByteWriter key;
  for (const auto& [type, value] : arguments) {
    Put(key, type);
    key.PutText(value.value_or(""));
  }
  const std::lock_guard lock(bucket_mutex_);
  if (!checked_paddings_.contains(padded)) CheckPadding(source_, arguments, io, padded, setup_);
  checked_paddings_.insert(padded);
  if (output_shapes_.size() > kMaxRemembered) output_shapes_.clear();
  std::vector<Shape>& shapes = output_shapes_[key.bytes];
  if (shapes.empty()) {
    const std::unique_ptr<Graph> graph = ImportAt(source_, arguments, onnx::Dialect::kOwnCpu);
    for (Value output : graph->outputs) shapes.push_back(output.shape());
  }
  return [shapes](size_t output, const Shape&) { return shapes[output]; };
}

void Partition::Run(const Io& io) {
  const auto padded = PaddedShapes(buckets_, io.inputs, [&](const Bucket& bucket, int64_t size) {
    if (!source_.model) return;
    setup_.WarnOnce(
        fmt::format("{}={} is beyond the largest of shape_buckets, {}, so that size is compiled for itself.",
                    bucket.dim, size, bucket.sizes.back()));
  });
  if (!padded) return RunExactly(io);
  CutShape cut;
  try {
    cut = CutFor(io, *padded);
  } catch (const Unsupported&) {
    // Without an import at these shapes, nothing tells how to cut the outputs back.
    return RunExactly(io);
  }
  RunPadded(io, *padded, cut, [&](const Io& wide) { RunExactly(wide); });
}

}  // namespace hb
