#include "backends/cpu/ops/float/chain.h"

#include "backends/cpu/ops/float/layers.h"
#include "backends/cpu/ops/float/linear.h"
#include "backends/cpu/ops/float/window_op.h"
#include "backends/cpu/ops/float/winograd.h"

namespace hb::cpu {
namespace {

struct ChainStep {
  std::optional<Linear> before;
  WindowOp window_op;
  std::optional<Linear> after;
  Matrix input, output;

  // A thread's scratch holds a ring buffer of the window op's input lines, one of its output lines, the number of the
  // line in each slot of the ring, and the scratch of the layers themselves.
  int64_t ring_lines() const {
    return before ? (window_op.window().y.taps - 1) * window_op.window().y.dilation + 1 : 0;
  }
  int64_t LineSize(int64_t pixels) const { return RoundUp(pixels * window_op.channels(), 16); }
  size_t window_op_bytes() const { return RoundUp(ring_lines() * sizeof(int64_t) + window_op.scratch_bytes(), 64); }
  size_t scratch_bytes() const {
    const WindowAxis& x = window_op.window().x;
    return (ring_lines() * LineSize(x.input) + LineSize(x.output)) * sizeof(float) + window_op_bytes() +
           std::max(before ? before->scratch_bytes() : 0, after ? after->scratch_bytes() : 0);
  }

  void Compute(const Run& run, IndexRange lines, Worker& worker) const {
    const SlidingWindow& window = window_op.window();
    const int64_t channels = window_op.channels(), width = window.x.output, ring_line = LineSize(window.x.input);
    float *ring = worker.Scratch(), *middle = ring + ring_lines() * ring_line;
    auto* numbers = reinterpret_cast<int64_t*>(middle + LineSize(width));
    auto* sources = reinterpret_cast<const float**>(numbers + ring_lines());
    std::byte* scratch = reinterpret_cast<std::byte*>(numbers) + window_op_bytes();
    if (std::exchange(worker.scratch_tag, 0) < 0) std::fill_n(numbers, ring_lines(), -1);

    const StridedRows<> in = run.Get(input), out = run.Get(output);
    const auto line_at = [&](int64_t pixel) -> const float* {
      if (!before) return in[pixel];
      const int64_t number = pixel / window.x.input, slot = number % ring_lines();
      const StridedRows<> line{ring + slot * ring_line, channels, pixel};
      if (std::exchange(numbers[slot], number) != number)
        before->ComputeRows(run, in, line, {pixel, pixel + window.x.input}, scratch);
      return line.data;
    };
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      for (int64_t tap = 0; tap < window.y.taps; ++tap) {
        const int64_t pixel = window.SourceLine(line, tap);
        sources[tap] = pixel < 0 ? nullptr : line_at(pixel);
      }
      const StridedRows<> windowed = after ? StridedRows<>{middle, channels, line * width} : out;
      window_op.ComputeLine(run, sources, before ? channels : in.stride, windowed, line, {0, width});
      if (after) after->ComputeRows(run, windowed, out, {line * width, (line + 1) * width}, scratch);
    }
  }

  void operator()(const Run& run) const {
    const int64_t lines = window_op.window().lines(), parts = std::min(CeilDiv(lines, 2), 8 * run.team.size());
    run.team.For(parts, [&](int64_t part, Worker& worker) { Compute(run, Share(lines, parts, part), worker); });
  }
};

bool IsDense(Value node) {
  return IsLayer(node) && !IsWindowOp(node) && node.input(1).is_constant() && !SuitsWinograd(node) &&
         !node.attrs().Int(AttrKey::kTransposeA);
}

bool IsPointwise(Value node) { return IsDense(node) && (node.is(Op::kMatMul) || WindowOf(node).IsIdentity()); }

// Matches the layer and epilogue that produce the first operand of `user`. It fails if anything else reads that
// operand, or if the operand fits the second-level cache. On success their nodes are appended to `nodes`.
std::optional<EpilogueMatch> MatchProducer(Value user, bool (*is_wanted)(Value), const Machine& machine,
                                           Values& nodes) {
  Value value = user.input(0);
  if (value->uses != 1 || value.type().bytes() <= machine.caches.level2) return std::nullopt;
  const size_t count = nodes.size();
  if (value.is(Op::kReshape) && value.input(0).rank() > 0 && value.dim(-1) == value.input(0).dim(-1)) {
    nodes.push_back(std::exchange(value, value.input(0)));
  }
  std::optional<EpilogueMatch> match = value->uses == 1 ? MatchEpilogue(value, is_wanted, nodes) : std::nullopt;
  nodes.push_back(value);
  if (!match) nodes.resize(count);
  return match;
}

// Whether a dense layer can run one line at a time. Each line reads all its weights, so they must stay in the cache,
// and a line must have enough pixels to repay reading them. A sequence is a single line, which threads cannot share.
bool SuitsLines(Value dense, Value window_op, const Machine& machine) {
  return dense.input(1).type().bytes() <= machine.caches.level2 / 4 &&
         window_op.dim(2) >= 2 * machine.floats.tile_rows && window_op.input(0).dim(1) > 1;
}

}  // namespace

Emit SelectChain(const EpilogueMatch& last, Selection& selection) {
  const Machine& machine = selection.machine;
  Values nodes;
  std::optional<EpilogueMatch> middle, after;
  if (IsWindowOp(last.layer)) {
    middle = last;
  } else if (IsPointwise(last.layer)) {
    middle = MatchProducer(last.layer, IsWindowOp, machine, nodes);
    if (!middle || !SuitsLines(last.layer, middle->layer, machine)) return nullptr;
    after = last;
  } else {
    return nullptr;
  }
  const size_t count = nodes.size();
  std::optional<EpilogueMatch> before = MatchProducer(middle->layer, IsDense, machine, nodes);
  if (before && !SuitsLines(before->layer, middle->layer, machine)) {
    before.reset();
    nodes.resize(count);
  }
  if (!before && !after) return nullptr;
  selection.absorbed.insert(selection.absorbed.end(), nodes.begin(), nodes.end());

  return [before = std::move(before), middle = std::move(*middle), after = std::move(after)](PlanBuilder& builder) {
    ChainStep step{.window_op = WindowOp(builder, middle)};
    if (after) step.after.emplace(builder, *after);
    step.input = before ? step.before.emplace(builder, *before).ReadInput(builder, before->layer)
                        : builder.ReadRows(middle.layer.input(0));
    step.output = after ? builder.WriteRows(after->result, after->residual) : builder.WriteRows(middle.result);
    const size_t scratch = step.scratch_bytes();
    builder.AddStep("chain", std::move(step), scratch);
  };
}

}  // namespace hb::cpu
