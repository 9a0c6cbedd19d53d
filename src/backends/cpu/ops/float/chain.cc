#include "backends/cpu/ops/float/chain.h"

#include "backends/cpu/ops/float/layers.h"
#include "backends/cpu/ops/float/linear.h"
#include "backends/cpu/ops/float/window_op.h"
#include "backends/cpu/ops/float/winograd.h"

namespace hb::cpu {
namespace {

struct ChainStep {
  std::optional<Linear> before;
  Sliding sliding;
  std::optional<Linear> after;
  Matrix input, output;

  // A thread's scratch: a ring of input lines of the sliding layer, one of its output lines, the number of each line
  // in the ring, and the layers' own.
  int64_t ring_lines() const { return before ? (sliding.window().y.taps - 1) * sliding.window().y.dilation + 1 : 0; }
  int64_t LineSize(int64_t pixels) const { return RoundUp(pixels * sliding.channels(), 16); }
  size_t sliding_bytes() const { return RoundUp(ring_lines() * sizeof(int64_t) + sliding.scratch_bytes(), 64); }
  size_t scratch_bytes() const {
    const Axis& x = sliding.window().x;
    return (ring_lines() * LineSize(x.input) + LineSize(x.output)) * sizeof(float) + sliding_bytes() +
           std::max(before ? before->scratch_bytes() : 0, after ? after->scratch_bytes() : 0);
  }

  void Compute(const Run& run, Range lines, Worker& worker) const {
    const Window& window = sliding.window();
    const int64_t channels = sliding.channels(), width = window.x.output, ring_line = LineSize(window.x.input);
    float *ring = worker.Scratch(), *middle = ring + ring_lines() * ring_line;
    auto* numbers = reinterpret_cast<int64_t*>(middle + LineSize(width));
    auto* sources = reinterpret_cast<const float**>(numbers + ring_lines());
    std::byte* scratch = reinterpret_cast<std::byte*>(numbers) + sliding_bytes();
    if (std::exchange(worker.held, 0) < 0) std::fill_n(numbers, ring_lines(), -1);

    const Rows<> in = run.Get(input), out = run.Get(output);
    const auto line_at = [&](int64_t pixel) -> const float* {
      if (!before) return in[pixel];
      const int64_t number = pixel / window.x.input, slot = number % ring_lines();
      const Rows<> line{ring + slot * ring_line, channels, pixel};
      if (std::exchange(numbers[slot], number) != number)
        before->ComputeRows(run, in, line, {pixel, pixel + window.x.input}, scratch);
      return line.data;
    };
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      for (int64_t tap = 0; tap < window.y.taps; ++tap) {
        const int64_t pixel = window.SourceLine(line, tap);
        sources[tap] = pixel < 0 ? nullptr : line_at(pixel);
      }
      const Rows<> slid = after ? Rows<>{middle, channels, line * width} : out;
      sliding.ComputeLine(run, sources, before ? channels : in.stride, slid, line);
      if (after) after->ComputeRows(run, slid, out, {line * width, (line + 1) * width}, scratch);
    }
  }

  void operator()(const Run& run) const {
    const int64_t lines = sliding.window().lines(), parts = std::min(CeilDiv(lines, 2), 8 * run.team.size());
    run.team.For(parts, [&](int64_t part, Worker& worker) { Compute(run, Share(lines, parts, part), worker); });
  }
};

bool IsSliding(Value node) { return IsPool(node) || (IsLayer(node) && IsDepthwise(node)); }

bool IsDense(Value node) {
  return IsLayer(node) && !IsDepthwise(node) && node.input(1).is_constant() && !SuitsWinograd(node) &&
         !node.attrs().Int(Key::kTransposeA);
}

bool IsPointwise(Value node) { return IsDense(node) && (node.is(Op::kMatMul) || WindowOf(node).IsIdentity()); }

// The layer, with its tail, that makes the first operand of `user` and nothing else. `nodes` gains all their nodes.
std::optional<Tail> FindFeeder(Value user, bool (*is_wanted)(Value), const Machine& machine, Values& nodes) {
  Value value = user.input(0);
  if (value->uses != 1 || value.type().bytes() <= machine.caches.level2) return std::nullopt;
  const size_t count = nodes.size();
  if (value.is(Op::kReshape) && value.input(0).rank() > 0 && value.dim(-1) == value.input(0).dim(-1)) {
    nodes.push_back(std::exchange(value, value.input(0)));
  }
  std::optional<Tail> tail = value->uses == 1 ? FindTail(value, is_wanted, nodes) : std::nullopt;
  nodes.push_back(value);
  if (!tail) nodes.resize(count);
  return tail;
}

// Each line uses all the weights, so they must stay in the cache and serve enough pixels.
bool SuitsLines(Value dense, Value sliding, const Machine& machine) {
  return dense.input(1).type().bytes() <= machine.caches.level2 / 4 && sliding.dim(2) >= 2 * machine.floats.tile_rows;
}

}  // namespace

Emit SelectChain(const Tail& last, Selection& selection) {
  const Machine& machine = selection.machine;
  Values nodes;
  std::optional<Tail> middle, after;
  if (IsSliding(last.layer)) {
    middle = last;
  } else if (IsPointwise(last.layer)) {
    middle = FindFeeder(last.layer, IsSliding, machine, nodes);
    if (!middle || !SuitsLines(last.layer, middle->layer, machine)) return nullptr;
    after = last;
  } else {
    return nullptr;
  }
  const size_t count = nodes.size();
  std::optional<Tail> before = FindFeeder(middle->layer, IsDense, machine, nodes);
  if (before && !SuitsLines(before->layer, middle->layer, machine)) {
    before.reset();
    nodes.resize(count);
  }
  if (!before && !after) return nullptr;
  selection.absorbed.insert(selection.absorbed.end(), nodes.begin(), nodes.end());

  return [before = std::move(before), middle = std::move(*middle), after = std::move(after)](Builder& builder) {
    ChainStep step{.sliding = Sliding(builder, middle)};
    if (after) step.after.emplace(builder, *after);
    step.input = before ? step.before.emplace(builder, *before).ReadInput(builder, before->layer)
                        : builder.ReadRows(middle.layer.input(0));
    step.output = after ? builder.WriteRows(after->result, after->residual) : builder.WriteRows(middle.result);
    const size_t scratch = step.scratch_bytes();
    builder.AddStep("chain", std::move(step), scratch);
  };
}

}  // namespace hb::cpu
