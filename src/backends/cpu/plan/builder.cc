#include "backends/cpu/plan/builder.h"

#include <cstring>

#include "backends/cpu/plan/copy.h"
#include "base/pages.h"

namespace hb::cpu {
namespace {

// A graph with fewer elements than this is done before another thread has joined.
constexpr int64_t kElementsForThreads = 16384;

// Whether the node's result is its operand's bytes in another place or order.
bool OnlyMoves(Value node, Op op) { return node.is(op) && node.input(0).dtype() == node.dtype(); }

}  // namespace

Builder::Builder(CpuPlan& plan, WeightStore& weights, const Graph& graph, const Values& order)
    : plan_(plan), weights_(weights), views_(graph.size()), homes_(graph.size()) {
  plan_.origin_names = graph.origin_names;
  plan_.steps.reserve(order.size() / 2);
  FindHomes(graph.outputs, order);
  for (Value node : order) elements_ += node.count();
}

void Builder::FindHomes(const Values& outputs, const Values& order) {
  const auto offer = [&](Value value, View home) {
    if (!homes_[value->id].at) homes_[value->id] = std::move(home);
  };
  for (Value output : outputs) {
    outputs_.push_back(DenseView(AddBuffer({Buffer::kOutput, outputs_.size()}), output.type()));
    offer(output, outputs_.back());
  }
  for (auto it = order.rbegin(); it != order.rend(); ++it) {
    const Value node = *it, source = node.input(0);
    View& home = homes_[node->id];
    const bool keeps_rows =
        OnlyMoves(node, Op::kTranspose) && source->uses == 1 && node.attrs().List(Key::kPerm).back() == node.rank() - 1;
    if (!home.at && (keeps_rows || node.is(Op::kConcat))) {
      home = DenseView(AddBuffer({Buffer::kArena}, node.type().bytes()), node.type());
    }
    if (keeps_rows) offer(source, home.Transposed(Inverse(node.attrs().List(Key::kPerm))));
    if (home.at && OnlyMoves(node, Op::kReshape)) {
      if (auto reshaped = home.Reshaped(source.shape())) offer(source, std::move(*reshaped));
    }
    if (!node.is(Op::kConcat)) continue;
    const int axis = static_cast<int>(node.attrs().Int(Key::kAxis));
    int64_t begin = 0;
    for (Value part : node->inputs) {
      if (part.type().element() == node.type().element()) offer(part, home.Sliced(axis, begin, part.dim(axis)));
      begin += part.dim(axis);
    }
  }
}

Ref Builder::AddBuffer(Buffer buffer, size_t bytes) {
  plan_.buffers.push_back(buffer);
  usages_.emplace_back().lifetime.bytes = bytes;
  return {static_cast<int>(usages_.size() - 1)};
}

View Builder::DenseView(Ref at, const TensorType& type) {
  return {at, static_cast<int64_t>(SizeOf(type.dtype)), type.shape, StridesOf(type.shape)};
}

const View& Builder::Touch(const View& view) {
  Usage& usage = usages_[view.at.buffer];
  if (usage.lifetime.first < 0) usage.lifetime.first = fusion_;
  usage.touches = usage.lifetime.last == fusion_ ? usage.touches + 1 : 1;
  usage.lifetime.last = fusion_;
  return view;
}

Ref Builder::Keep(std::shared_ptr<const void> owner, const void* data) {
  plan_.constants.push_back(std::move(owner));
  return AddBuffer({Buffer::kConstant, 0, data});
}

Ref Builder::Load(Value constant) {
  auto bytes = weights_.Get<std::byte>(constant->constant->key(), [&] {
    const Blob source = constant->constant->Read();
    auto copy = source.size < kHugePage ? Allocate(source.size) : AllocatePages(source.size);
    std::copy_n(source.data(), source.size, copy.get());
    return copy;
  });
  return Keep(bytes, bytes.get());
}

Ref Builder::Zeros(size_t bytes) {
  const auto zeros =
      weights_.Get<std::byte>(backend::WeightKey("zeros").Add({static_cast<int64_t>(bytes)}).digest(), [&] {
        auto memory = Allocate(bytes);
        std::memset(memory.get(), 0, bytes);
        return memory;
      });
  return Keep(zeros, zeros.get());
}

const View& Builder::Read(Value value, Layout layout) {
  View& view = views_[value->id];
  if (!view.at) {
    const auto index = static_cast<size_t>(value.attrs().Int(Key::kIndex));
    view = DenseView(value.is_constant() ? Load(value) : AddBuffer({Buffer::kInput, index}), value.type());
  }
  if (Touch(view).Fits(layout)) return view;
  // Later readers get the copy too.
  const View source = std::exchange(view, {});
  AddCopy(*this, source, Write(value, layout));
  return view;
}

View Builder::Arrange(View view, Layout layout) {
  if (view.Fits(layout)) return view;
  View copy = Temporary(view.element_size, view.shape);
  AddCopy(*this, view, copy);
  return copy;
}

View Builder::Temporary(int64_t element_size, Shape shape) {
  Ints strides = StridesOf(shape);
  View view{AddBuffer({Buffer::kArena}, Product(shape) * element_size), element_size, std::move(shape),
            std::move(strides)};
  Touch(view);
  return view;
}

const View& Builder::Write(Value node, Layout layout, Value spent) {
  View &view = views_[node->id], &home = homes_[node->id];
  if (home.at && home.Fits(layout)) return Touch(view = std::exchange(home, {}));
  view = Temporary(SizeOf(node.dtype()), node.shape());
  if (!spent || spent.type().bytes() != node.type().bytes() || spent.count() != node.count()) return view;
  const View& old = views_[spent->id];
  if (plan_.buffers[old.at.buffer].space == Buffer::kArena && old.at.offset == 0 && old.Fits(Layout::kDense)) {
    overwriter_ = view.at.buffer;
    usages_[overwriter_].lifetime.may_replace = old.at.buffer;
  }
  return view;
}

void Builder::AddStep(const char* kernel, StepFunction run, size_t scratch_bytes) {
  plan_.steps.push_back({kernel, std::move(run), plan_.steps.empty() ? 0 : plan_.steps.back().origins_end});
  plan_.scratch_bytes = std::max<size_t>(plan_.scratch_bytes, RoundUp(scratch_bytes, 64));
}

void Builder::EndFusion(std::span<const Value> nodes) {
  if (overwriter_ >= 0) {
    backend::Lifetime& lifetime = usages_[std::exchange(overwriter_, -1)].lifetime;
    const Usage& old = usages_[lifetime.may_replace];
    if (old.touches > 1 || old.lifetime.first == fusion_) lifetime.may_replace = -1;
  }
  ++fusion_;
  for (Value node : plan_.origin_names ? nodes : std::span<const Value>()) {
    plan_.origins.insert(plan_.origins.end(), node->origins.begin(), node->origins.end());
  }
  if (std::exchange(labelled_steps_, plan_.steps.size()) == plan_.steps.size()) return;
  Step& step = plan_.steps.back();
  const auto first = plan_.origins.begin() + step.origins_end;
  std::sort(first, plan_.origins.end());
  plan_.origins.erase(std::unique(first, plan_.origins.end()), plan_.origins.end());
  step.origins_end = plan_.origins.size();
}

void Builder::Finish(const Values& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) AddCopy(*this, Read(outputs[i]), outputs_[i]);
  if (!plan_.steps.empty()) plan_.steps.back().origins_end = plan_.origins.size();

  std::vector<backend::Lifetime> lifetimes;
  std::vector<int> places(usages_.size(), -1);  // by buffer, in `lifetimes`
  for (size_t i = 0; i < usages_.size(); ++i) {
    if (plan_.buffers[i].space != Buffer::kArena || usages_[i].lifetime.first < 0) continue;
    places[i] = static_cast<int>(lifetimes.size());
    int& replaced = lifetimes.emplace_back(usages_[i].lifetime).may_replace;
    if (replaced >= 0) replaced = places[replaced];
  }
  const backend::MemoryPlan memory = backend::PlanMemory(lifetimes, 64);
  for (size_t i = 0; i < usages_.size(); ++i) {
    if (places[i] >= 0) plan_.buffers[i].place = memory.offsets[places[i]];
  }
  plan_.arena_bytes = memory.bytes;
  plan_.wants_threads = plan_.wants_threads || elements_ >= kElementsForThreads;
}

}  // namespace hb::cpu
