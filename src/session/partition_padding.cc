// The part of Partition that finds a capacity for new sizes: one that was declared, their own on the ladder, or for a
// while a larger one that is compiled already.
#include "session/partition.h"

namespace hb {
namespace {

double VolumeOf(const InputSpecs& specs, size_t count) {
  double volume = 0;
  for (size_t i = 0; i < count; ++i) volume += static_cast<double>(specs[i].type.count());
  return volume;
}

// Those of `entries` that are for a capacity with room for `specs`, the smallest first.
auto WithRoomFor(const InputSpecs& specs, const auto& entries) {
  std::vector<typename std::remove_cvref_t<decltype(entries)>::value_type> roomy;
  for (const auto& entry : entries) {
    if (entry->fit && padding::Holds(entry->inputs, specs)) roomy.push_back(entry);
  }
  std::ranges::stable_sort(roomy, {}, [&](const auto& entry) { return VolumeOf(entry->inputs, specs.size()); });
  return roomy;
}

}  // namespace

void Partition::TellOfObstacle(const std::string& cause) {
  if (!cause.empty() && !std::exchange(has_told_of_obstacle_, true)) diagnostics_.WarnOnce(cause);
}

Partition::EntryPtr Partition::CompiledFor(const InputSpecs& sizes) const {
  const auto found = std::ranges::find_if(recent_, [&](const EntryPtr& entry) {
    return entry->capacity && std::equal(sizes.begin(), sizes.end(), entry->inputs.begin());
  });
  return found == recent_.end() ? nullptr : *found;
}

// A compile takes as long as hundreds of runs. So a capacity gets one only when borrowing has cost a good part of that.
bool Partition::ChargeWaste(const InputSpecs& own_sizes, double waste) {
  constexpr double kMostWastedRuns = 64;
  constexpr size_t kMostRemembered = 256;
  auto account = std::ranges::find(wasted_, own_sizes, &std::pair<InputSpecs, double>::first);
  if (account == wasted_.end()) account = wasted_.emplace(wasted_.begin(), own_sizes, 0);
  account->second += waste;
  const bool is_allowed = account->second <= kMostWastedRuns;
  if (wasted_.size() > kMostRemembered) wasted_.pop_back();
  return is_allowed;
}

Partition::RoutePtr Partition::TryRoute(Route route, std::string& cause) {
  constexpr size_t kMostRoutes = 256, kMostFeedBytes = size_t{32} << 20;
  try {
    std::optional<padding::Fitting> fitting = route.entry->fit(route.inputs);
    if (!fitting) return nullptr;
    route.fitting = std::move(*fitting);
  } catch (const InvalidBinary&) {
    throw;
  } catch (const Error& error) {
    cause = error.what();
    return nullptr;
  }
  auto made = std::make_shared<const Route>(std::move(route));
  const std::lock_guard lock(mutex_);
  routes_.push_front(made);
  size_t count = 0, bytes = 0;
  routes_.remove_if([&](const RoutePtr& kept) {
    for (const Blob& feed : kept->fitting.feeds) bytes += feed.size;
    return ++count > kMostRoutes || (count > 1 && bytes > kMostFeedBytes);
  });
  return made;
}

Partition::RoutePtr Partition::RouteToDeclared(const InputSpecs& specs, std::string& cause) {
  for (const EntryPtr& entry : WithRoomFor(specs, declared_)) {
    if (RoutePtr route = TryRoute({specs, entry}, cause)) return route;
  }
  return nullptr;
}

// One long dimension has few capacities, and gets each at once. Those of several dimensions multiply.
Partition::RoutePtr Partition::Borrow(const InputSpecs& specs, const InputSpecs& own_sizes) {
  std::vector<EntryPtr> lenders;
  {
    const std::lock_guard lock(mutex_);
    lenders = WithRoomFor(specs, recent_);
  }
  const auto may_lend = [&](const InputSpecs& sizes) {
    for (size_t i = 0; i < specs.size(); ++i) {
      const Shape &room = sizes[i].type.shape, &own = own_sizes[i].type.shape;
      if (std::ranges::count(changed_axes_, i, &std::pair<size_t, size_t>::first) > 1) return true;
      if (!std::ranges::equal(room, own, [](int64_t a, int64_t b) { return a == b || a <= padding::kShort; }))
        return false;
    }
    return true;
  };
  for (const EntryPtr& entry : lenders) {
    if (!may_lend(entry->inputs)) continue;
    const double waste = VolumeOf(entry->inputs, specs.size()) / VolumeOf(own_sizes, specs.size()) - 1;
    if (const std::lock_guard lock(mutex_); !ChargeWaste(own_sizes, waste)) break;
    std::string cause;
    if (RoutePtr route = TryRoute({specs, entry, {}, own_sizes, waste}, cause)) return route;
  }
  return nullptr;
}

Partition::RoutePtr Partition::CompileCapacity(const InputSpecs& specs,
                                               const std::vector<padding::Dimension>& dimensions, std::string& cause) {
  const InputSpecs sizes = padding::AtCapacity(specs, dimensions);
  if (std::ranges::count(failed_capacities_, sizes) > 0) return nullptr;
  std::unique_lock lock(mutex_);
  const EntryPtr narrower = CompiledFor(sizes);
  lock.unlock();
  std::string why_not;
  if (RoutePtr route = narrower ? TryRoute({specs, narrower}, why_not) : nullptr) return route;
  std::vector<InputSpecs> required = narrower ? narrower->capacity->SampleSizes() : std::vector<InputSpecs>();
  required.push_back(specs);
  try {
    auto capacity = std::make_shared<padding::Capacity>(
        subgraph_, sizes, new_shapes_.dialect, required,
        narrower ? std::vector<InputSpecs>() : padding::ProbesBelow(specs, dimensions));
    if (capacity->SampleSizes().empty()) return nullptr;
    RunFunction run = new_shapes_.compiler->Compile(capacity->padded(), capacity->specs(), true);
    const auto fit = [capacity](const InputSpecs& inputs) { return capacity->Fit(inputs); };
    return TryRoute({specs, Keep({capacity->specs(), fit, capacity, std::move(run)}, narrower)}, why_not);
  } catch (const Error& error) {
    if (!narrower) failed_capacities_.push_back(sizes);
    cause = fmt::format("{} is compiled for each shape, since it cannot be padded to {}: {}", subgraph_.name,
                        DescribeShapes(subgraph_.input_names, sizes), error.what());
    return nullptr;
  }
}

Partition::RoutePtr Partition::RouteToLadder(const InputSpecs& specs, std::string& cause) {
  const padding::Ladder& ladder = new_shapes_.ladder;
  if (!ladder.pads_others && ladder.buckets.empty()) return nullptr;
  if (first_inputs_.empty()) first_inputs_ = specs;
  for (size_t i = 0; i < specs.size(); ++i) {
    const Shape &shape = specs[i].type.shape, &first = first_inputs_[i].type.shape;
    for (size_t axis = 0; axis < std::min(shape.size(), first.size()); ++axis) {
      if (shape[axis] != first[axis]) changed_axes_.emplace(i, axis);
    }
  }
  std::vector<padding::Dimension> dimensions = padding::DimensionsOf(*subgraph_.model, specs, ladder);
  std::erase_if(dimensions, [&](const padding::Dimension& dimension) {
    const std::string& name = dimension.places[0].name;
    if (!dimension.is_bucketed || dimension.size <= ladder.buckets.at(name).back()) return false;
    diagnostics_.WarnOnce(
        fmt::format("{}={} is beyond the largest of shape_buckets, {}, so that size is compiled for itself.", name,
                    dimension.size, ladder.buckets.at(name).back()));
    return true;
  });
  const InputSpecs own_sizes = padding::AtCapacity(specs, dimensions);
  std::unique_lock lock(mutex_);
  const EntryPtr own = CompiledFor(own_sizes);
  lock.unlock();
  std::string why_not;
  if (RoutePtr route = own ? TryRoute({specs, own}, why_not) : Borrow(specs, own_sizes)) return route;
  // Inputs that the model does not take get their error from the compile at their own shapes.
  if (dimensions.empty() || !CanImportAt(subgraph_, specs, new_shapes_.dialect)) return nullptr;

  const padding::Choice choice = padding::ChooseCapacity(subgraph_, specs, std::move(dimensions), new_shapes_.dialect);
  for (const auto& [dimension, why, is_fixed] : choice.obstacles) {
    const padding::Place& place = dimension.places[0];
    if (is_fixed && !dimension.is_bucketed && !changed_axes_.contains({place.input, place.axis})) continue;
    TellOfObstacle(padding::Explain(subgraph_, dimension, why));
  }
  return choice.padded.empty() ? nullptr : CompileCapacity(specs, choice.padded, cause);
}

}  // namespace hb
