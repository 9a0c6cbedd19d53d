#include "session/partition.h"

#include "partition/support.h"
#include "runtime/padding.h"

namespace hb {

Partition::Partition(Subgraph subgraph, NewShapes new_shapes, Diagnostics& diagnostics)
    : subgraph_(std::move(subgraph)), new_shapes_(std::move(new_shapes)), diagnostics_(diagnostics) {}

void Partition::Add(InputSpecs inputs, RunFunction run, FitFunction fit) {
  declared_.push_back(std::make_shared<Entry>(Entry{std::move(inputs), std::move(fit), nullptr, std::move(run)}));
}

void Partition::PlanAhead() {
  if (new_shapes_.decoder) return new_shapes_.decoder->PlanAhead();
  if (declared_.empty() && subgraph_.model && new_shapes_.compiler)
    guessed_ = new_shapes_.compiler->PackWeights(subgraph_);
}

InputSpecs Partition::SpecsOf(std::span<const InputTensor> inputs) const {
  InputSpecs specs;
  specs.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto& [type, value] = specs.emplace_back(InputSpec{inputs[i].type()});
    if (i < new_shapes_.specialized.size() && new_shapes_.specialized[i] && type.count() <= kMaxSpecializedElements) {
      value = type.count() > 0 ? std::string(static_cast<const char*>(inputs[i].data), type.bytes()) : "";
    }
  }
  return specs;
}

Partition::Way Partition::Find(std::span<const InputTensor> inputs) {
  const auto takes = [&](const auto& known) { return Fit(inputs, known->inputs); };
  if (const auto found = std::ranges::find_if(declared_, takes); found != declared_.end()) return {*found};
  const std::lock_guard lock(mutex_);
  Way way;
  if (const auto route = std::ranges::find_if(routes_, takes); route != routes_.end()) {
    if ((*route)->waste > 0 && !ChargeWaste((*route)->own_sizes, (*route)->waste)) {
      routes_.erase(route);
      return {};
    }
    routes_.splice(routes_.begin(), routes_, route);
    way.padded = *route;
  }
  const auto found = way.padded ? std::ranges::find(recent_, way.padded->entry) : std::ranges::find_if(recent_, takes);
  if (found == recent_.end()) return way;
  recent_.splice(recent_.begin(), recent_, found);
  return way.padded ? way : Way{*found};
}

void Partition::RefuseShapes(const InputSpecs& specs, const std::string& cause) const {
  std::vector<std::string> known;
  known.reserve(declared_.size());
  for (const EntryPtr& declared : declared_) {
    known.push_back(
        fmt::format("{}[{}]", declared->fit ? "up to " : "", DescribeShapes(subgraph_.input_names, declared->inputs)));
  }
  Fail<InvalidArgument>(
      "{} was not compiled for {}. It has {}.{} Compile the original model with this shape in the option shapes or "
      "shape_buckets.",
      subgraph_.name, DescribeShapes(subgraph_.input_names, specs), Enumerate(known, 32),
      cause.empty() ? "" : fmt::format(" These sizes cannot be padded: {}.", cause));
}

// Our backends share packed weights between shapes, and free them with the last plan that uses them. So the oldest
// shape is evicted only now that the new one holds them too.
Partition::EntryPtr Partition::Keep(Entry entry, const EntryPtr& replaced) {
  auto made = std::make_shared<const Entry>(std::move(entry));
  guessed_ = nullptr;
  EntryPtr evicted = replaced;  // it is freed outside the lock
  const std::lock_guard lock(mutex_);
  recent_.push_front(made);
  if (!evicted && recent_.size() > new_shapes_.most_kept) evicted = recent_.back();
  recent_.remove(evicted);
  routes_.remove_if([&](const RoutePtr& route) { return route->entry == evicted; });
  return made;
}

Partition::Way Partition::Specialize(std::span<const InputTensor> inputs) {
  InputSpecs specs = SpecsOf(inputs);
  if (!new_shapes_.compiler) {
    Fail("This session cannot run: enable_htp_prepare_only=1 only writes the context model. Load that model instead.");
  }
  const std::lock_guard compiling(compile_mutex_);
  if (Way meanwhile = Find(inputs); meanwhile.exact || meanwhile.padded) return meanwhile;
  std::string cause;
  if (RoutePtr route = RouteToDeclared(specs, cause)) return {nullptr, route};
  if (!subgraph_.model) RefuseShapes(specs, cause);
  cause.clear();
  if (RoutePtr route = RouteToLadder(specs, cause)) return {nullptr, route};
  RunFunction run = new_shapes_.compiler->Compile(subgraph_, specs, false);
  TellOfObstacle(cause);
  return {Keep({std::move(specs), nullptr, nullptr, std::move(run)})};
}

void Partition::Run(const RunArgs& args) {
  const auto is_declared = [&](const EntryPtr& entry) { return Fit(args.inputs, entry->inputs); };
  if (new_shapes_.decoder && std::ranges::none_of(declared_, is_declared) && new_shapes_.decoder->Run(args)) return;
  if (new_shapes_.detour && new_shapes_.detour->Run(args)) return;
  Way way = Find(args.inputs);
  if (!way.exact && !way.padded) way = Specialize(args.inputs);
  if (way.exact) return way.exact->run(args);
  const Route& route = *way.padded;
  RunPadded(args, route.entry->inputs, route.fitting.feeds, route.fitting.output_shapes, route.entry->run);
}

}  // namespace hb
