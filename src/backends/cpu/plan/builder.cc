#include "backends/cpu/plan/builder.h"

#include <cstring>

#include "backends/cpu/plan/copy.h"
#include "base/pages.h"

namespace hb::cpu {
namespace {

// A graph with fewer elements than this would be finished before a second thread had started.
constexpr int64_t kElementsForThreads = 16384;

// Whether `node` is an `op` that keeps the element type, so that its result is its operand's bytes in another order.
bool PreservesBytes(Value node, Op op) { return node.is(op) && node.input(0).dtype() == node.dtype(); }

}  // namespace

PlanBuilder::PlanBuilder(CpuPlan& plan, WeightStore& weights, const Graph& graph, const Values& order)
    : plan_(plan), weights_(weights), views_(graph.size()), preferred_outputs_(graph.size()) {
  plan_.origin_names = graph.origin_names;
  plan_.steps.reserve(order.size() / 2);
  FindPreferredOutputs(graph.outputs, order);
  for (Value node : order) {
    elements_ += node.count();
    if (node.is_constant()) constant_bytes_ += static_cast<int64_t>(node.type().bytes());
  }
}

// A Concat, a Transpose or a graph output needs no copy if its operand is computed in the right place to begin with.
// This goes backwards from the outputs, and notes that place for each such operand.
void PlanBuilder::FindPreferredOutputs(const Values& outputs, const Values& order) {
  const auto offer = [&](Value value, View preferred) {
    if (!preferred_outputs_[value->id].at) preferred_outputs_[value->id] = std::move(preferred);
  };
  for (Value output : outputs) {
    outputs_.push_back(DenseView(AddBuffer({Buffer::kOutput, outputs_.size()}), output.type()));
    offer(output, outputs_.back());
  }
  for (auto it = order.rbegin(); it != order.rend(); ++it) {
    const Value node = *it, source = node.input(0);
    View& preferred = preferred_outputs_[node->id];
    const bool keeps_rows = PreservesBytes(node, Op::kTranspose) && source->uses == 1 &&
                            node.attrs().List(AttrKey::kPerm).back() == node.rank() - 1;
    if (!preferred.at && (keeps_rows || node.is(Op::kConcat))) {
      preferred = DenseView(AddBuffer({Buffer::kArena}, node.type().bytes()), node.type());
    }
    if (keeps_rows) offer(source, Permuted(preferred, Inverse(node.attrs().List(AttrKey::kPerm))));
    if (preferred.at && PreservesBytes(node, Op::kReshape)) {
      if (auto reshaped = Reshaped(preferred, source.shape())) offer(source, std::move(*reshaped));
    }
    if (!node.is(Op::kConcat)) continue;
    const int axis = static_cast<int>(node.attrs().Int(AttrKey::kAxis));
    int64_t begin = 0;
    for (Value part : node->inputs) {
      if (part.type().element() == node.type().element()) offer(part, Sliced(preferred, axis, begin, part.dim(axis)));
      begin += part.dim(axis);
    }
  }
}

Ref PlanBuilder::AddBuffer(Buffer buffer, size_t bytes) {
  plan_.buffers.push_back(buffer);
  usages_.emplace_back().lifetime.bytes = bytes;
  return {static_cast<int>(usages_.size() - 1)};
}

View PlanBuilder::DenseView(Ref at, const TensorType& type) {
  return {{type.shape, StridesOf(type.shape)}, at, static_cast<int64_t>(SizeOf(type.dtype))};
}

const View& PlanBuilder::Touch(const View& view) {
  Usage& usage = usages_[view.at.buffer];
  if (usage.lifetime.first < 0) usage.lifetime.first = fusion_;
  usage.touches = usage.lifetime.last == fusion_ ? usage.touches + 1 : 1;
  usage.lifetime.last = fusion_;
  return view;
}

Ref PlanBuilder::Keep(std::shared_ptr<const void> owner, const void* data) {
  plan_.constants.push_back(std::move(owner));
  return AddBuffer({Buffer::kConstant, 0, data});
}

Ref PlanBuilder::Load(Value constant) {
  auto bytes = weights_.Get<std::byte>(constant->constant->key(), [&] {
    const Blob source = constant->constant->Read();
    auto copy = source.size < kHugePage ? Allocate(source.size) : AllocatePages(source.size);
    std::copy_n(source.data(), source.size, copy.get());
    return copy;
  });
  return Keep(bytes, bytes.get());
}

Ref PlanBuilder::Zeros(size_t bytes) {
  const auto zeros =
      weights_.Get<std::byte>(backend::WeightKey("zeros").Add({static_cast<int64_t>(bytes)}).digest(), [&] {
        auto memory = Allocate(bytes);
        std::memset(memory.get(), 0, bytes);
        return memory;
      });
  return Keep(zeros, zeros.get());
}

const View& PlanBuilder::Read(Value value, Layout layout) {
  View& view = views_[value->id];
  if (!view.at) {
    const auto index = static_cast<size_t>(value.attrs().Int(AttrKey::kIndex));
    view = DenseView(value.is_constant() ? Load(value) : AddBuffer({Buffer::kInput, index}), value.type());
  }
  if (Touch(view).Fits(layout)) return view;
  // The copy replaces the value's view, so that later readers need not copy it again.
  const View source = std::exchange(view, {});
  AddCopy(*this, source, Write(value, layout));
  return view;
}

View PlanBuilder::Arrange(View view, Layout layout) {
  if (view.Fits(layout)) return view;
  View copy = Temporary(view.element_size, view.shape);
  AddCopy(*this, view, copy);
  return copy;
}

View PlanBuilder::Temporary(int64_t element_size, Shape shape) {
  Ints strides = StridesOf(shape);
  const Ref at = AddBuffer({Buffer::kArena}, Product(shape) * element_size);
  View view{{std::move(shape), std::move(strides)}, at, element_size};
  Touch(view);
  return view;
}

const View& PlanBuilder::Write(Value node, Layout layout, Value in_place_input) {
  View &view = views_[node->id], &preferred = preferred_outputs_[node->id];
  if (preferred.at && preferred.Fits(layout)) return Touch(view = std::exchange(preferred, {}));
  view = Temporary(SizeOf(node.dtype()), node.shape());
  if (!in_place_input || in_place_input.type().bytes() != node.type().bytes() || in_place_input.count() != node.count())
    return view;
  const View& old = views_[in_place_input->id];
  if (plan_.buffers[old.at.buffer].space == Buffer::kArena && old.at.offset == 0 && old.Fits(Layout::kDense)) {
    in_place_buffer_ = view.at.buffer;
    usages_[in_place_buffer_].lifetime.may_replace = old.at.buffer;
  }
  return view;
}

void PlanBuilder::AddStep(const char* kernel, StepFunction run, size_t scratch_bytes) {
  plan_.steps.push_back({kernel, std::move(run), plan_.steps.empty() ? 0 : plan_.steps.back().origins_end});
  plan_.scratch_bytes = std::max<size_t>(plan_.scratch_bytes, RoundUp(scratch_bytes, 64));
}

void PlanBuilder::EndFusion(std::span<const Value> nodes) {
  if (in_place_buffer_ >= 0) {
    backend::Lifetime& lifetime = usages_[std::exchange(in_place_buffer_, -1)].lifetime;
    const Usage& old = usages_[lifetime.may_replace];
    if (old.touches > 1 || old.lifetime.first == fusion_) lifetime.may_replace = -1;
  }
  ++fusion_;
  for (Value node : plan_.origin_names ? nodes : std::span<const Value>()) {
    plan_.origins.insert(plan_.origins.end(), node->origins.begin(), node->origins.end());
  }
  if (std::exchange(labelled_steps_, plan_.steps.size()) == plan_.steps.size()) return;
  CpuStep& step = plan_.steps.back();
  const auto first = plan_.origins.begin() + step.origins_end;
  std::sort(first, plan_.origins.end());
  plan_.origins.erase(std::unique(first, plan_.origins.end()), plan_.origins.end());
  step.origins_end = plan_.origins.size();
}

void PlanBuilder::Finish(const Values& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) AddCopy(*this, Read(outputs[i]), outputs_[i]);
  if (!plan_.steps.empty()) plan_.steps.back().origins_end = plan_.origins.size();

  std::vector<backend::Lifetime> lifetimes;
  std::vector<int> lifetime_indices(usages_.size(), -1);  // for each buffer, its index in `lifetimes`
  for (size_t i = 0; i < usages_.size(); ++i) {
    if (plan_.buffers[i].space != Buffer::kArena || usages_[i].lifetime.first < 0) continue;
    lifetime_indices[i] = static_cast<int>(lifetimes.size());
    int& replaced = lifetimes.emplace_back(usages_[i].lifetime).may_replace;
    if (replaced >= 0) replaced = lifetime_indices[replaced];
  }
  const backend::MemoryPlan memory = backend::PlanMemory(lifetimes, 64);
  for (size_t i = 0; i < usages_.size(); ++i) {
    if (lifetime_indices[i] >= 0) plan_.buffers[i].location = memory.offsets[lifetime_indices[i]];
  }
  plan_.arena_bytes = memory.bytes;
  plan_.wants_threads = plan_.wants_threads || elements_ >= kElementsForThreads;
}

}  // namespace hb::cpu
