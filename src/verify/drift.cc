#include "verify/drift.h"

#include <cstring>

#include "base/digest.h"
#include "ir/elements.h"
#include "ir/op_table.h"
#include "ir/quantized.h"
#include "ir/work.h"

namespace hb {
namespace {

using enum Op;

// Null for a tensor that cannot be told from others: one that is not float, or whose sample is all zeros.
std::optional<uint64_t> SampleHash(DType dtype, int64_t count, const void* data) {
  constexpr int64_t kSample = 64;
  if (!IsFloat(dtype) || count == 0) return std::nullopt;
  std::array<double, kSample + 1> sample{};
  const int64_t taken = std::min(count, kSample);
  // An odd stride does not keep to one column of a matrix.
  LoadElements(dtype, data, 0, (count / taken - 1) | 1, taken, sample.data());
  if (std::ranges::count(sample, 0.0) == std::ssize(sample)) return std::nullopt;
  sample.back() = static_cast<double>(count);
  return Hash({reinterpret_cast<const char*>(sample.data()), sizeof sample}).low;
}

// Whether the node only picks or places its operand's values, which rounds them once and for all.
bool OnlyStores(Value node) {
  constexpr Op kOps[] = {kConcat, kPad, kSelect, kCast, kMin, kMax, kClip, kRelu, kNeg};
  const bool replaces =
      (node.is(kScatterNd) || node.is(kScatterElements)) && node.attrs().Int(AttrKey::kReduction) == kReplace;
  return replaces || Has(node.op(), kMovesValues) || std::ranges::count(kOps, node.op()) > 0;
}

bool IsLinear(Value node) {
  constexpr Op kOps[] = {kAdd, kSub, kMul, kDiv, kFmod, kCumSum, kReduceSum, kReduceMean, kScatterNd, kScatterElements};
  return OnlyStores(node) || TermsOf(node) > 0 || std::ranges::count(kOps, node.op()) > 0;
}

// The float nodes that `passes`, and that lie between the link's input and its output.
Values PathOf(const StateLink& link, const Graph& graph, const Values& order, bool (*passes)(Value)) {
  std::vector<bool> is_after(graph.size()), is_before(graph.size());
  for (Value node : order) {
    is_after[node->id] = node.is(kInput)
                             ? node.attrs().Int(AttrKey::kIndex) == link.input
                             : IsFloat(node.dtype()) && !TouchesQuant(node) && passes(node) &&
                                   std::ranges::any_of(node->inputs, [&](Value in) { return is_after[in->id]; });
  }
  Values path;
  is_before[graph.outputs[link.output]->id] = true;
  for (auto it = order.rbegin(); it != order.rend(); ++it) {
    if (!is_before[(*it)->id] || !is_after[(*it)->id] || (*it)->inputs.empty()) continue;
    path.push_back(*it);
    for (Value input : (*it)->inputs) is_before[input->id] = true;
  }
  return path;
}

// A gate near 1 decides how long the state lasts, and fp16 has few numbers there.
void AddGates(Values& path) {
  constexpr int kLongestGate = 3;
  for (size_t i = 0, count = path.size(); i < count; ++i) {
    for (Value gate : path[i].is(kMul) ? path[i]->inputs : Values()) {
      for (int step = 0; step < kLongestGate && !gate->inputs.empty() && TermsOf(gate) == 0; ++step) {
        path.push_back(gate);
        if (gate.is(kSigmoid) || gate.is(kExp)) break;
        gate = gate.input(gate.input(0).is_constant() && gate->inputs.size() > 1);
      }
    }
  }
}

std::vector<double> ElementsOf(DType dtype, const void* data, int64_t count) {
  std::vector<double> elements(count);
  LoadElements(dtype, data, 0, 1, count, elements.data());
  return elements;
}

// For how many steps, in effect, the state keeps a small disturbance. It is measured over a few steps of two CPU runs,
// with the other inputs held still, and the rest is extrapolated.
double MemoryOf(const StateLink& link, const std::set<StateLink>& links, Comparison& comparison) {
  constexpr int kSteps = 8;
  constexpr double kHorizon = 1000, kDisturbance = 0x1p-6, kForgotten = 0.01;
  const InputTensor& state = comparison.inputs[link.input];
  const HeldTensor& next = comparison.expected.at(link.output);
  const int64_t count = next.type.count();
  const auto distance = [&](const void* a, const void* b) { return Measure(next.type, a, b).rms; };

  // Elements that this step leaves as they are, such as the old rows of a cache, gather no rounding.
  std::vector<double> moved = ElementsOf(state.dtype, state.data, count);
  const std::vector<double> after = ElementsOf(state.dtype, next.bytes.data(), count);
  const double size = kDisturbance * ScanRange(state.dtype, next.bytes.data(), count).mean;
  std::minstd_rand random;
  for (int64_t i = 0; i < count; ++i) moved[i] += moved[i] == after[i] ? 0 : random() % 64 < 32 ? size : -size;
  std::vector<std::byte> disturbed(next.bytes.size());
  StoreElements(state.dtype, disturbed.data(), 0, 1, count, moved.data());
  const double first = distance(disturbed.data(), state.data);
  if (!(first > 0)) return 0;

  std::array<std::vector<InputTensor>, 2> inputs;
  inputs.fill({comparison.inputs.begin(), comparison.inputs.end()});
  inputs[1][link.input].data = disturbed.data();
  std::array<HeldOutputs, 2> outputs;
  double memory = 1, kept = 1, rate = 0;
  for (int step = 0; step < kSteps && kept > kForgotten; ++step) {
    for (size_t run = 0; run < 2; ++run) {
      outputs[run] = comparison.stepper.Run(inputs[run], {});
      for (const StateLink& fed : links) inputs[run][fed.input].data = outputs[run].at(fed.output).bytes.data();
    }
    const double now = distance(inputs[0][link.input].data, inputs[1][link.input].data) / first;
    rate = now / std::exchange(kept, now);
    memory += kept;
  }
  return memory + kept * (rate < 1 ? std::min(rate / (1 - rate), kHorizon) : kHorizon);
}

}  // namespace

std::set<StateLink> FeedbackWatch::LinksTo(std::span<const InputTensor> inputs) const {
  std::set<StateLink> links;
  for (int32_t index = 0; index < inputs.size() && !outputs_.empty(); ++index) {
    const InputTensor& input = inputs[index];
    const auto hash = SampleHash(input.dtype, input.type().count(), input.data);
    if (const auto found = hash ? outputs_.find(*hash) : outputs_.end(); found != outputs_.end())
      links.insert({found->second, index});
  }
  return links;
}

void FeedbackWatch::NoteOutput(size_t index, const TensorType& type, const void* data) {
  // It is enough for many streams that take turns.
  constexpr size_t kMostKept = 2048;
  if (outputs_.size() > kMostKept) outputs_.clear();
  if (const auto hash = SampleHash(type.dtype, type.count(), data)) outputs_[*hash] = static_cast<int32_t>(index);
}

std::set<StateLink> LikelyLinks(const Graph& graph) {
  // A model with one input or one output is more likely a filter with a skip connection.
  const Values inputs = graph.Inputs(), order = graph.Order();
  std::set<StateLink> links;
  if (inputs.size() < 2 || graph.outputs.size() < 2) return links;
  for (int32_t output = 0; output < graph.outputs.size(); ++output) {
    for (Value input : inputs) {
      const StateLink link{output, static_cast<int32_t>(input.attrs().Int(AttrKey::kIndex))};
      if (input.type() == graph.outputs[output].type() && !PathOf(link, graph, order, IsLinear).empty())
        links.insert(link);
    }
  }
  return links;
}

std::optional<Finding> FindDrift(Comparison& comparison, const Sides& sides, const std::set<StateLink>& links,
                                 const std::vector<std::string>& input_names) {
  // Each step may add half a step of fp16, and this many of those make one per cent.
  constexpr double kLongestMemory = 20;
  std::set<StateLink> usable = links;
  std::erase_if(usable, [&](const StateLink& link) {
    const InputTensor& input = comparison.inputs[link.input];
    const TensorType& output = comparison.expected.at(link.output).type;
    return input.dtype != output.dtype || Product({input.shape.begin(), input.shape.end()}) != output.count();
  });
  for (const StateLink& link : usable) {
    const Graph& graph = *comparison.graph;
    Values path = PathOf(link, graph, comparison.facts.order, IsLinear);
    if (path.empty()) path = PathOf(link, graph, comparison.facts.order, [](Value) { return true; });
    const bool computes = !std::ranges::all_of(path, OnlyStores);
    const auto is_on_host = [&](Value node) { return !sides.IsOnBackend(node); };
    if (!computes || std::ranges::all_of(path, is_on_host)) continue;
    try {
      // The other states are fed back too, since one may remember another.
      std::set<StateLink> fed = usable;
      std::erase_if(fed, [&](const StateLink& other) { return other.input == link.input && other != link; });
      if (MemoryOf(link, fed, comparison) <= kLongestMemory) continue;
    } catch (const InvalidArgument&) {
      // With its other inputs held still, the model has led an index out of its range.
      continue;
    }
    AddGates(path);
    EraseIf(path, is_on_host);
    return Finding{
        {RefusalKind::kDrift,
         fmt::format("they carry the state '{}' from run to run, which would drift as fp16's rounding adds up",
                     input_names[link.input])},
        path};
  }
  return std::nullopt;
}

}  // namespace hb
