#include "backends/cpu/ops/float/linear.h"

#include "backends/cpu/plan/copy.h"

namespace hb::cpu {
namespace {

std::optional<SlidingWindow> WindowIfAny(Value layer) {
  if (!layer.is(Op::kConv)) return std::nullopt;
  const SlidingWindow window = WindowOf(layer);
  return window.IsIdentity() ? std::nullopt : std::optional(window);
}

int64_t GroupsOf(Value layer) { return layer.is(Op::kConv) ? layer.attrs().Int(AttrKey::kGroup) : 1; }

// Whether a whole row of the window is read through one pointer. With few channels, a pointer for each pixel would cost
// more than that pixel's multiplications.
bool JoinsPixels(Value layer, const std::optional<SlidingWindow>& window) {
  return window && GroupsOf(layer) == 1 && window->x.dilation == 1 && layer.input(0).dim(3) < 16;
}

}  // namespace

Linear::Linear(PlanBuilder& builder, const EpilogueMatch& match)
    : rows_(match.layer.count() / match.layer.dim(-1)),
      window_(WindowIfAny(match.layer)),
      channels_(match.layer.input(1).dim(match.layer.attrs().Int(AttrKey::kTransposeB) ? -1 : -2)),
      segment_depth_(JoinsPixels(match.layer, window_) ? channels_ * window_->x.taps : channels_),
      layout_(builder.machine(), GroupsOf(match.layer), match.layer.input(1).count() / match.layer.dim(-1),
              match.layer.dim(-1) / GroupsOf(match.layer), window_ ? segment_depth_ : 1),
      weights_(
          PackWeights(builder, match.layer.input(1), match.layer.attrs().Int(AttrKey::kTransposeB), !window_, layout_)),
      streams_(rows_ <= kMostStreamingRows && !window_ && builder.StreamsWeights()),
      zeros_(window_ ? builder.Zeros(segment_depth_ * sizeof(float)) : Ref()),
      epilogue_(builder, match, match.layer.input(2)) {}

Matrix Linear::ReadInput(PlanBuilder& builder, Value layer) {
  const Value input = layer.input(0);
  if (layer.attrs().Int(AttrKey::kTransposeA)) {
    Ints perm = Iota(0, input.rank());
    std::swap(perm.end()[-2], perm.back());
    return builder.Arrange(Permuted(builder.Read(input), perm), Layout::kRows).AsMatrix();
  }
  if (segment_depth_ == channels_) return builder.ReadRows(input);
  // A row of the window that is read through one pointer must be contiguous. So the input is copied with its left and
  // right padding written out.
  WindowAxis& x = window_->x;
  if (!x.IsPadded()) return builder.Read(input, Layout::kDense).AsMatrix();
  x.input = std::max(x.before + x.input, (x.output - 1) * x.stride + x.taps);
  const View padded = builder.Temporary(sizeof(float), With(input.shape(), 2, x.input));
  AddPaddedCopy(builder, builder.Read(input), padded, {0, 0, std::exchange(x.before, 0), 0}, zeros_);
  return padded.AsMatrix();
}

void Linear::GatherTaps(const Run& run, const StridedRows<>& input, IndexRange rows, int64_t group,
                        const float** taps) const {
  const WindowAxis x = window_->x;
  const float* zeros = run.Get(zeros_);
  const int64_t across = segments() / window_->y.taps, step = x.stride * input.stride;
  for (int64_t row = rows.begin, length = 0; row < rows.end; row += length, taps += length) {
    const int64_t first = row % x.output;
    length = std::min(x.output - first, rows.end - row);
    for (int64_t ky = 0; ky < window_->y.taps; ++ky) {
      const int64_t line = window_->SourceLine(row / x.output, ky);
      const float* start = line < 0 ? zeros : input[line] + group * channels_;
      for (int64_t kx = 0; kx < across; ++kx) {
        const float** tap = taps + (ky * across + kx) * rows.size();
        int64_t source = x.InputIndex(first, kx), offset = source * input.stride;
        for (int64_t i = 0; i < length; ++i, source += x.stride, offset += step) {
          tap[i] = line >= 0 && x.Inside(source) ? start + offset : zeros;
        }
      }
    }
  }
}

std::span<const std::byte> Linear::FirstBlockOf(const Run& run, int64_t strip) const {
  return {run.Get<std::byte>(weights_) + layout_.OffsetOf(strip) * layout_.element_size(), layout_.BlockBytes(strip)};
}

FirstWeights Linear::first_weights() const {
  return {weights_, TaskGrid::SharesStrips(rows_, strips()) ? strips() : 1,
          layout_.OffsetOf(1) * layout_.element_size(), layout_.BlockBytes(0)};
}

void Linear::Compute(const Run& run, const StridedRows<>& input, const StridedRows<>& output, IndexRange rows,
                     int64_t strip, std::span<const std::byte> next, Worker& worker) const {
  const IndexRange columns = layout_.ColumnsOf(strip);
  const int64_t group = layout_.GroupOf(strip);
  Gemm gemm{.rows = rows.size(),
            .columns = columns.size(),
            .depth = segment_depth_,
            .b = FirstBlockOf(run, strip).data(),
            .widened = worker.Scratch(),
            .c = output[rows.begin] + columns.begin,
            .c_stride = output.stride,
            .bounds = epilogue_.bounds,
            .streams = streams_};
  if (window_) {
    // A thread may get both a whole strip and its first block, which start at the same row.
    const int64_t key = (rows.begin * (TaskGrid::kMostRows + 1) + rows.size()) * layout_.groups + group;
    if (std::exchange(worker.scratch_tag, key) != key)
      GatherTaps(run, input, rows, group, worker.Scratch<const float*>());
    gemm.taps = worker.Scratch<const float*>();
    gemm.padding = run.Get(zeros_);
    gemm.a_stride = rows.size();
  } else {
    gemm.a = input[rows.begin] + group * channels_;
    gemm.a_stride = input.stride;
  }
  if (epilogue_.bias) gemm.bias = run.Get(epilogue_.bias) + columns.begin;
  if (epilogue_.residual.at) {
    gemm.addend = run.Get(epilogue_.residual)[rows.begin] + columns.begin;
    gemm.addend_stride = epilogue_.residual.stride;
  }
  if (!next.empty()) {
    gemm.cold[0] = {gemm.addend ? gemm.addend : gemm.c, gemm.addend ? gemm.addend_stride : gemm.c_stride};
    gemm.cold[1] = epilogue_.WholeOperand(run, rows.begin, columns.begin);
  }
  layout_.Multiply(run.machine.floats, gemm, next);
  epilogue_.Finish(run, output, rows, columns);
}

void Linear::ComputeRows(const Run& run, const StridedRows<>& input, const StridedRows<>& output, IndexRange rows,
                         std::byte* scratch) const {
  Worker worker{scratch};
  for (int64_t first = rows.begin; first < rows.end; first += TaskGrid::kMostRows) {
    for (int64_t strip = 0; strip < strips(); ++strip) {
      Compute(run, input, output, {first, std::min(first + TaskGrid::kMostRows, rows.end)}, strip, {}, worker);
    }
  }
}

void Linear::ComputeAll(const Run& run, const StridedRows<>& input, const StridedRows<>& output,
                        const FirstWeights& upcoming) const {
  const TaskGrid grid(run, rows_, strips(), layout_.depth);
  const int64_t onward = run.backwards ? grid.tasks() - 1 : 1;
  const auto compute = [&](int64_t index, Worker& worker) {
    const TaskGrid::Task task = grid[index];
    std::span<const std::byte> next = upcoming.During(run, index, grid.tasks());
    if (next.empty()) next = FirstBlockOf(run, grid[(index + onward) % grid.tasks()].strip);
    // With very few rows the loads leave no room for prefetches, and the processor follows them by itself.
    if (rows_ <= kMostStreamingRows) next = {};
    Compute(run, input, output, task.rows, task.strip, next, worker);
  };
  run.team.For(grid.tasks(), compute, run.backwards);
}

void EmitLinear(const EpilogueMatch& match, PlanBuilder& builder) {
  Linear linear(builder, match);
  const Matrix input = linear.ReadInput(builder, match.layer), output = builder.WriteRows(match.result, match.residual);
  const size_t scratch = linear.scratch_bytes();
  const auto upcoming = builder.Announce(linear.first_weights());
  auto step = [=, linear = std::move(linear)](const Run& run) {
    linear.ComputeAll(run, run.Get(input), run.Get(output), *upcoming);
  };
  builder.AddStep(match.layer.is(Op::kConv) ? "conv" : "matmul", std::move(step), scratch);
}

}  // namespace hb::cpu
