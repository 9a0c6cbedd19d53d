// Winograd's F(4x4, 3x3) for 8-bit convolutions. It takes a quarter of the multiplications, though of words (int16) and
// not of bytes. Its sums equal those of the direct convolution exactly.
#include <cstring>

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::quantized {
namespace {

constexpr int64_t kPoints = 36, kMostTiles = 30, kTilesOfRun = 7;

// The filter's transform has fractions, so it is multiplied by 24. The last row would then overflow a word, so it is
// multiplied by only 6, and the output transform makes up for that.
constexpr int kFilterFactors[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};
// The transform multiplies a weight by at most 144. This is the largest weight for which that fits a word.
constexpr int64_t kLargestWeight = 227;
// The transforms scale each sum by 64 times an odd number, which costs 6 of its 32 bits.
constexpr int64_t kLargestSum = (1 << 25) - 1;

struct QWinogradFilter {
  std::shared_ptr<std::byte> points;  // words: for each strip and point, panels of [depth / 2][columns][2]
  std::vector<int32_t> sums;
  std::vector<float> scales;
};

// Whether the weights are within kLargestWeight, and no input can drive a sum beyond kLargestSum.
bool IsSmallEnough(const Ints& levels, int64_t columns) {
  Ints rises(columns), falls(columns);
  for (int64_t first = 0; first < std::ssize(levels); first += columns) {
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t weight = levels[first + j];
      rises[j] += std::max<int64_t>(weight, 0);
      falls[j] -= std::min<int64_t>(weight, 0);
      if (std::abs(weight) > kLargestWeight || 255 * std::max(rises[j], falls[j]) > kLargestSum) return false;
    }
  }
  return true;
}

void TransformFilter(const int64_t* taps, int64_t tap_stride, int16_t* points, int64_t point_stride) {
  const auto combine = [](int row, int64_t a, int64_t b, int64_t c) {
    return kFilterFactors[row][0] * a + kFilterFactors[row][1] * b + kFilterFactors[row][2] * c;
  };
  for (int y = 0; y < 6; ++y) {
    int64_t line[3];
    for (int x = 0; x < 3; ++x)
      line[x] = combine(y, taps[x * tap_stride], taps[(3 + x) * tap_stride], taps[(6 + x) * tap_stride]);
    for (int x = 0; x < 6; ++x)
      points[(6 * y + x) * point_stride] = static_cast<int16_t>(combine(x, line[0], line[1], line[2]));
  }
}

// The distance in words between two points of the filter. An extra cache line keeps them out of each other's cache
// sets.
int64_t PointStride(const QGemmKernels& kernels, int64_t channels, int64_t columns) {
  return RoundUp(channels, 2) * RoundUp(columns, kernels.lanes) + 32;
}

std::shared_ptr<QWinogradFilter> MakeWinogradFilter(WeightStore& store, const QGemmKernels& kernels, Value weights) {
  const int64_t channels = weights.dim(2), columns = weights.dim(3), depth = RoundUp(channels, 2);
  const Ints levels = LevelsOf(weights);
  if (!IsSmallEnough(levels, columns)) return nullptr;
  const int64_t strip_words = kPoints * PointStride(kernels, channels, kernels.strip);
  const size_t bytes = CeilDiv(columns, kernels.strip) * strip_words * sizeof(int16_t);
  auto filter = std::make_shared<QWinogradFilter>(
      QWinogradFilter{store.AllocatePacked(bytes), ColumnSums(levels, columns), ColumnScales(weights)});
  std::memset(filter->points.get(), 0, bytes);
  for (int64_t first = 0; first < columns; first += kernels.panel) {
    const int64_t count = std::min(kernels.panel, columns - first), inside = first % kernels.strip;
    const int64_t stride = PointStride(kernels, channels, std::min(kernels.strip, columns - first + inside));
    int16_t* panel = SectionAt<int16_t>(filter->points.get(), 0) + first / kernels.strip * strip_words + inside * depth;
    for (int64_t k = 0; k < channels; ++k) {
      int16_t* row = panel + k / 2 * 2 * RoundUp(count, kernels.lanes) + k % 2;
      for (int64_t j = 0; j < count; ++j)
        TransformFilter(&levels[k * columns + first + j], channels * columns, row + 2 * j, stride);
    }
  }
  return filter;
}

int64_t TilesOf(const SlidingWindow& window) {
  return window.batch * CeilDiv(window.y.output, 4) * CeilDiv(window.x.output, 4);
}

class QWinogradStep {
 public:
  QWinogradStep(PlanBuilder& builder, const QEpilogueMatch& match, const QGemmOperand& left,
                std::shared_ptr<const QWinogradFilter> filter)
      : kernels_(builder.machine().qgemm),
        filter_(std::move(filter)),
        window_(WindowOf(match.source)),
        channels_(left.quantized.dim(3)),
        columns_(match.source.dim(3)),
        across_(CeilDiv(window_.x.output, 4)),
        down_(CeilDiv(window_.y.output, 4)),
        dtype_(left.quantized.dtype()),
        factor_(ScaleOf(left.quantized) / ScaleOf(match.source)),
        bias_factor_(1 / ScaleOf(match.source)),
        input_(builder.ReadRows(left.quantized)),
        zero_point_(builder, left),
        bias_(ReadAsFloats(builder, match.source.input(2))),
        epilogue_(builder, match, QEpilogue::kRows) {
    const int64_t tiles = std::min(TilesOf(window_), kMostTiles), row_words = RoundUp(channels_, 32);
    for (int64_t i = 0; i < tiles; ++i) rows_.push_back(i * row_words * 2);
    input_stride_ = (tiles * row_words) | 32;
    sums_stride_ = (tiles * kernels_.strip) | 16;
    sections_.Add(kPoints * input_stride_ * sizeof(int16_t));
    sums_offset_ = sections_.Add(kPoints * sums_stride_ * sizeof(int32_t));
    padding_offset_ = sections_.Add(channels_);
  }

  size_t scratch_bytes() const { return sections_.bytes; }

  void operator()(const Run& run) const {
    const int32_t zero_point = zero_point_.At(run);
    const SumCorrection correction{InLhsFormat(LhsFormat::kWords, dtype_, zero_point),
                                   filter_->sums.data(),
                                   nullptr,
                                   filter_->scales.data(),
                                   run.Get(bias_),
                                   bias_factor_};
    const PostOpBuffers buffers = epilogue_.At(run);
    const int64_t tiles = TilesOf(window_), strips = CeilDiv(columns_, kernels_.strip);
    int64_t blocks = CeilDiv(tiles, kMostTiles);
    if (blocks > 1) blocks = std::min(RoundUp(blocks, run.team.size()), tiles / kernels_.tile_rows);
    run.team.For(blocks * strips, [&](int64_t task, Worker& worker) {
      const int64_t block = task / strips, strip = task % strips;
      const IndexRange share = Share(tiles, blocks, block);
      if (std::exchange(worker.scratch_tag, block) != block) TransformInput(run, zero_point, share, worker.scratch);
      Multiply(share.size(), strip, (strip + 1) % strips, worker.scratch);
      TransformOutput(run, share, ColumnsOf(strip), correction, buffers, worker.scratch);
    });
  }

 private:
  IndexRange ColumnsOf(int64_t strip) const {
    return {strip * kernels_.strip, std::min((strip + 1) * kernels_.strip, columns_)};
  }

  void TransformInput(const Run& run, int32_t zero_point, IndexRange tiles, std::byte* scratch) const {
    auto* padding = SectionAt<uint8_t>(scratch, padding_offset_);
    std::memset(padding, zero_point, channels_);
    const uint8_t* source = run.Get<uint8_t>(input_.at);
    const auto [batch, y, x] = window_;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const int64_t band = tile / across_, top = y.InputIndex(band % down_ * 4, 0),
                    left = x.InputIndex(tile % across_ * 4, 0);
      const int64_t corner = (band / down_ * y.input + top) * x.input + left;
      const uint8_t* pixels[kPoints];
      for (int64_t i = 0; i < 6; ++i) {
        for (int64_t j = 0; j < 6; ++j) {
          const bool is_inside = y.Inside(top + i) && x.Inside(left + j);
          pixels[6 * i + j] = is_inside ? source + (corner + i * x.input + j) * input_.stride : padding;
        }
      }
      kernels_.winograd.transform_input(pixels, dtype_, channels_,
                                        SectionAt<int16_t>(scratch, rows_[tile - tiles.begin]), input_stride_);
    }
  }

  void Multiply(int64_t tiles, int64_t strip, int64_t next_strip, std::byte* scratch) const {
    const int64_t columns = ColumnsOf(strip).size(), point_bytes = 2 * PointStride(kernels_, channels_, columns);
    const auto start = [&](int64_t index) {
      return SectionAt<int8_t>(filter_->points.get(),
                               index * kPoints * 2 * PointStride(kernels_, channels_, kernels_.strip));
    };
    const ByteSpan span{0, 2 * RoundUp(channels_, 2)};
    QGemmArgs args{scratch,
                   rows_.data(),
                   tiles,
                   &span,
                   1,
                   span.end / 2,
                   start(strip),
                   columns,
                   SectionAt<int32_t>(scratch, sums_offset_)};
    args.prefetch_bytes = point_bytes;
    for (int64_t point = 0; point < kPoints; ++point, args.a += 2 * input_stride_, args.sums += sums_stride_) {
      args.prefetch = point + 1 < kPoints ? args.b + point_bytes : start(next_strip);
      kernels_.winograd.multiply(args);
      args.b = args.prefetch;
    }
  }

  // Transforms the tiles back and requantizes them. Tiles that lie side by side go together, for longer runs of pixels.
  void TransformOutput(const Run& run, IndexRange tiles, IndexRange columns, const SumCorrection& correction,
                       const PostOpBuffers& buffers, const std::byte* scratch) const {
    alignas(64) int32_t sums[4][4 * kTilesOfRun * kWidestStrip];
    const int64_t strip = kernels_.strip;
    const auto& [batch, y, x] = window_;
    for (int64_t tile = tiles.begin, count = 0; tile < tiles.end; tile += count) {
      const int64_t band = tile / across_, top = band % down_ * 4, left = tile % across_ * 4;
      count = std::min({kTilesOfRun, tiles.end - tile, across_ - left / 4});
      for (int64_t i = 0; i < count; ++i) {
        kernels_.winograd.transform_output(SectionAt<int32_t>(scratch, sums_offset_) + (tile - tiles.begin + i) * strip,
                                           sums_stride_, columns.size(), sums[0] + 4 * i * strip, std::ssize(sums[0]));
      }
      for (int64_t line = top; line < std::min(top + 4, y.output); ++line) {
        run.machine.quantized_rows.requantize({.row = (band / down_ * y.output + line) * x.output + left,
                                               .column = columns.begin,
                                               .rows = std::min(4 * count, x.output - left),
                                               .columns = columns.size(),
                                               .values = {sums[line - top], strip, 1},
                                               .factor = factor_,
                                               .correction = &correction},
                                              epilogue_.post_ops, buffers);
      }
    }
  }

  const QGemmKernels& kernels_;
  std::shared_ptr<const QWinogradFilter> filter_;
  SlidingWindow window_;
  int64_t channels_, columns_, across_, down_;  // the last two count tiles
  DType dtype_;
  float factor_, bias_factor_;
  Matrix input_;
  ZeroPoint zero_point_;
  Ref bias_;
  QEpilogue epilogue_;
  Ints rows_;
  int64_t input_stride_, sums_stride_;  // the distance from one point to the next
  SectionLayout sections_;
  int64_t sums_offset_, padding_offset_;
};

bool SuitsWinograd(Value layer, const QGemmKernels& kernels) {
  const Value weights = layer.input(1);
  if (!kernels.winograd.multiply || !layer.is(Op::kConv) || !weights.is_constant() ||
      layer.attrs().Int(AttrKey::kGroup) != 1)
    return false;
  const SlidingWindow window = WindowOf(layer);
  const auto is_plain = [](const WindowAxis& axis) { return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1; };
  // The transformed filter is eight times as large, so each weight must serve many tiles. Where the processor
  // multiplies bytes, a multiplication of words costs twice as much, and the thresholds rise.
  const int64_t cost = kernels.lhs_format == LhsFormat::kWords ? 1 : 2, tiles = TilesOf(window);
  return is_plain(window.y) && is_plain(window.x) && weights.dim(2) >= 16 * cost * cost && tiles >= 10 * cost * cost &&
         weights.dim(2) * weights.dim(3) <= 256 * 512 && tiles * kPoints * cost <= window.pixels() * 6;
}

}  // namespace

Emit SelectWinograd(const QEpilogueMatch& match, Selection& selection) {
  const QGemmKernels& kernels = selection.machine.qgemm;
  const Value weights = match.source.input(1);
  const QGemmOperand left = *QGemmOperandOf(match.source, 0);
  // AMX multiplies bytes so much faster than words that the direct convolution wins.
  if (selection.machine.amx || left.is_wide() || !SuitsWinograd(match.source, kernels)) return nullptr;
  const Digest key = KeyOf("winograd integers", weights).Add({weights.dim(2)}).digest();
  const auto filter = selection.weights.Get<QWinogradFilter>(
      key, [&] { return MakeWinogradFilter(selection.weights, kernels, weights); });
  if (!filter) return nullptr;
  selection.absorbed.insert(selection.absorbed.end(), left.nodes.begin(), left.nodes.end());
  return [=](PlanBuilder& builder) {
    QWinogradStep step(builder, match, left, filter);
    const size_t scratch = step.scratch_bytes();
    builder.AddStep("int8_winograd", std::move(step), scratch);
  };
}

}  // namespace hb::cpu::quantized
