#include "session/partition.h"

#include "ir/serialize.h"
#include "partition/support.h"

namespace hb {

Partition::Partition(Subgraph subgraph, NewShapes new_shapes, Buckets buckets, const PaddingChecker& padding,
                     Diagnostics& diagnostics)
    : subgraph_(std::move(subgraph)),
      new_shapes_(std::move(new_shapes)),
      buckets_(std::move(buckets)),
      padding_(padding),
      diagnostics_(diagnostics) {}

void Partition::Add(InputSpecs inputs, RunFunction run) {
  declared_.push_back(std::make_shared<Entry>(Entry{std::move(inputs), std::move(run)}));
}

InputSpecs Partition::SpecsOf(std::span<const InputTensor> inputs) const {
  InputSpecs specs;
  specs.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto& [type, value] =
        specs.emplace_back(InputSpec{{inputs[i].dtype, {inputs[i].shape.begin(), inputs[i].shape.end()}}});
    if (i < new_shapes_.specialized.size() && new_shapes_.specialized[i] && type.count() <= kMaxSpecializedElements) {
      value = type.count() > 0 ? std::string(static_cast<const char*>(inputs[i].data), type.bytes()) : "";
    }
  }
  return specs;
}

Partition::EntryPtr Partition::Find(std::span<const InputTensor> inputs) {
  const auto takes = [&](const EntryPtr& known) { return Fit(inputs, known->inputs); };
  if (const auto found = std::find_if(declared_.begin(), declared_.end(), takes); found != declared_.end())
    return *found;
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(recent_.begin(), recent_.end(), takes);
  if (found == recent_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found);
  return *found;
}

Partition::EntryPtr Partition::Specialize(std::span<const InputTensor> inputs) {
  InputSpecs specs = SpecsOf(inputs);
  if (!new_shapes_.compiler) {
    Fail("This session cannot run: enable_htp_prepare_only=1 only writes the context model. Load that model instead.");
  }
  if (!subgraph_.model) {
    std::vector<std::string> known;
    known.reserve(declared_.size());
    for (const EntryPtr& declared : declared_)
      known.push_back("[" + DescribeShapes(subgraph_.input_names, declared->inputs) + "]");
    Fail<InvalidArgument>(
        "{} was not compiled for {}. It has {}. Compile the original model with this shape in the option shapes or "
        "shape_buckets.",
        subgraph_.name, DescribeShapes(subgraph_.input_names, specs), Enumerate(known, 32));
  }
  const std::lock_guard compiling(compile_mutex_);
  if (EntryPtr meanwhile = Find(inputs)) return meanwhile;
  RunFunction run = new_shapes_.compiler->Compile(subgraph_, specs, buckets_);
  auto made = std::make_shared<Entry>(Entry{std::move(specs), std::move(run)});
  // Our backends share packed weights between shapes, and free them with the last plan that uses them. So the oldest
  // shape is evicted only now that the new one holds them too.
  std::list<EntryPtr> evicted;
  const std::lock_guard lock(mutex_);
  recent_.push_front(made);
  if (recent_.size() > new_shapes_.most_kept) evicted.splice(evicted.begin(), recent_, std::prev(recent_.end()));
  return made;
}

void Partition::RunExactly(const RunArgs& args) {
  const EntryPtr known = Find(args.inputs);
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
  if (!checked_paddings_.contains(padded)) padding_.Check(subgraph_, specs, padded, args);
  checked_paddings_.insert(padded);
  if (output_shapes_.size() > kMaxRemembered) output_shapes_.clear();
  std::vector<Shape>& shapes = output_shapes_[key.bytes];
  if (shapes.empty()) {
    const std::unique_ptr<Graph> graph = ImportAt(subgraph_, specs, Dialect::kOwnCpu);
    for (Value output : graph->outputs) shapes.push_back(output.shape());
  }
  return [shapes](size_t output, const Shape&) { return shapes[output]; };
}

void Partition::Run(const RunArgs& args) {
  if (new_shapes_.detour && new_shapes_.detour->Run(args)) return;
  const auto padded = PaddedShapes(buckets_, args.inputs, [&](const Bucket& bucket, int64_t size) {
    if (!subgraph_.model) return;
    diagnostics_.WarnOnce(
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
