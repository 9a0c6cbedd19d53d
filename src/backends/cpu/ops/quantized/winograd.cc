// 3x3 convolutions of bytes with a quarter of the multiplications, in words. The sums are the same, to the bit.
#include <cstring>

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::integer {
namespace {

constexpr int64_t kPoints = 36, kMostTiles = 30, kTilesOfRun = 7;

// 24 times the filter's transform, but 6 times in the last row.
constexpr int kFilterFactors[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};
// Up to this size, 144 times a weight is a word.
constexpr int64_t kLargestWeight = 227;
// The transforms use up 6 of a sum's 32 bits.
constexpr int64_t kLargestSum = (1 << 25) - 1;

struct WinogradFilter {
  std::shared_ptr<std::byte> points;  // words: for each strip and point, panels of [depth / 2][columns][2]
  std::vector<int32_t> sums;
  std::vector<float> scales;
};

// Whether no input can make a sum too large.
bool IsSmallEnough(const Ints& steps, int64_t columns) {
  Ints rises(columns), falls(columns);
  for (int64_t first = 0; first < std::ssize(steps); first += columns) {
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t weight = steps[first + j];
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

// In words. The spare line keeps the points out of each other's cache sets.
int64_t PointStride(const ProductKernels& kernels, int64_t channels, int64_t columns) {
  return RoundUp(channels, 2) * RoundUp(columns, kernels.lanes) + 32;
}

std::shared_ptr<WinogradFilter> MakeWinogradFilter(WeightStore& store, const ProductKernels& kernels, Value weights) {
  const int64_t channels = weights.dim(2), columns = weights.dim(3), depth = RoundUp(channels, 2);
  const Ints steps = StepsOf(weights);
  if (!IsSmallEnough(steps, columns)) return nullptr;
  const int64_t strip_words = kPoints * PointStride(kernels, channels, kernels.strip);
  const size_t bytes = CeilDiv(columns, kernels.strip) * strip_words * sizeof(int16_t);
  auto filter = std::make_shared<WinogradFilter>(
      WinogradFilter{store.AllocatePacked(bytes), ColumnSums(steps, columns), ColumnScales(weights)});
  std::memset(filter->points.get(), 0, bytes);
  for (int64_t first = 0; first < columns; first += kernels.panel) {
    const int64_t count = std::min(kernels.panel, columns - first), inside = first % kernels.strip;
    const int64_t stride = PointStride(kernels, channels, std::min(kernels.strip, columns - first + inside));
    int16_t* panel = PartAt<int16_t>(filter->points.get(), 0) + first / kernels.strip * strip_words + inside * depth;
    for (int64_t k = 0; k < channels; ++k) {
      int16_t* row = panel + k / 2 * 2 * RoundUp(count, kernels.lanes) + k % 2;
      for (int64_t j = 0; j < count; ++j)
        TransformFilter(&steps[k * columns + first + j], channels * columns, row + 2 * j, stride);
    }
  }
  return filter;
}

int64_t TilesOf(const Window& window) {
  return window.batch * CeilDiv(window.y.output, 4) * CeilDiv(window.x.output, 4);
}

class WinogradStep {
 public:
  WinogradStep(Builder& builder, const Tail& tail, const Factor& left, std::shared_ptr<const WinogradFilter> filter)
      : kernels_(ProductKernelsOf(builder.machine())),
        filter_(std::move(filter)),
        window_(WindowOf(tail.source)),
        channels_(left.stored.dim(3)),
        columns_(tail.source.dim(3)),
        across_(CeilDiv(window_.x.output, 4)),
        down_(CeilDiv(window_.y.output, 4)),
        dtype_(left.stored.dtype()),
        factor_(ScaleOf(left.stored) / ScaleOf(tail.source)),
        bias_factor_(1 / ScaleOf(tail.source)),
        input_(builder.ReadRows(left.stored)),
        zero_point_(builder, left),
        bias_(ReadAsReals(builder, tail.source.input(2))),
        sink_(builder, tail, Sink::kRows) {
    const int64_t tiles = std::min(TilesOf(window_), kMostTiles), row_words = RoundUp(channels_, 32);
    for (int64_t i = 0; i < tiles; ++i) rows_.push_back(i * row_words * 2);
    input_stride_ = (tiles * row_words) | 32;
    sums_stride_ = (tiles * kernels_.strip) | 16;
    parts_.Add(kPoints * input_stride_ * sizeof(int16_t));
    sums_offset_ = parts_.Add(kPoints * sums_stride_ * sizeof(int32_t));
    padding_offset_ = parts_.Add(channels_);
  }

  size_t scratch_bytes() const { return parts_.bytes; }

  void operator()(const Run& run) const {
    const int32_t zero_point = zero_point_.At(run);
    const Correction correction{InForm(Form::kWords, dtype_, zero_point),
                                filter_->sums.data(),
                                nullptr,
                                filter_->scales.data(),
                                run.Get(bias_),
                                bias_factor_};
    const Places places = sink_.At(run);
    const int64_t tiles = TilesOf(window_), strips = CeilDiv(columns_, kernels_.strip);
    int64_t blocks = CeilDiv(tiles, kMostTiles);
    if (blocks > 1) blocks = std::min(RoundUp(blocks, run.team.size()), tiles / kernels_.tile_rows);
    run.team.For(blocks * strips, [&](int64_t task, Worker& worker) {
      const int64_t block = task / strips, strip = task % strips;
      const Range share = Share(tiles, blocks, block);
      if (std::exchange(worker.held, block) != block) Spread(run, zero_point, share, worker.scratch);
      Multiply(share.size(), strip, (strip + 1) % strips, worker.scratch);
      Gather(run, share, ColumnsOf(strip), correction, places, worker.scratch);
    });
  }

 private:
  Range ColumnsOf(int64_t strip) const {
    return {strip * kernels_.strip, std::min((strip + 1) * kernels_.strip, columns_)};
  }

  void Spread(const Run& run, int32_t zero_point, Range tiles, std::byte* scratch) const {
    auto* padding = PartAt<uint8_t>(scratch, padding_offset_);
    std::memset(padding, zero_point, channels_);
    const uint8_t* source = run.Get<uint8_t>(input_.at);
    const auto [batch, y, x] = window_;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const int64_t band = tile / across_, top = y.Source(band % down_ * 4, 0), left = x.Source(tile % across_ * 4, 0);
      const int64_t corner = (band / down_ * y.input + top) * x.input + left;
      const uint8_t* pixels[kPoints];
      for (int64_t i = 0; i < 6; ++i) {
        for (int64_t j = 0; j < 6; ++j) {
          const bool is_inside = y.Inside(top + i) && x.Inside(left + j);
          pixels[6 * i + j] = is_inside ? source + (corner + i * x.input + j) * input_.stride : padding;
        }
      }
      kernels_.winograd.spread(pixels, dtype_, channels_, PartAt<int16_t>(scratch, rows_[tile - tiles.begin]),
                               input_stride_);
    }
  }

  void Multiply(int64_t tiles, int64_t strip, int64_t next_strip, std::byte* scratch) const {
    const int64_t columns = ColumnsOf(strip).size(), point_bytes = 2 * PointStride(kernels_, channels_, columns);
    const auto start = [&](int64_t index) {
      return PartAt<int8_t>(filter_->points.get(),
                            index * kPoints * 2 * PointStride(kernels_, channels_, kernels_.strip));
    };
    const Span span{0, 2 * RoundUp(channels_, 2)};
    Dots dots{scratch,
              rows_.data(),
              tiles,
              &span,
              1,
              span.end / 2,
              start(strip),
              columns,
              PartAt<int32_t>(scratch, sums_offset_)};
    dots.upcoming_bytes = point_bytes;
    for (int64_t point = 0; point < kPoints; ++point, dots.a += 2 * input_stride_, dots.sums += sums_stride_) {
      dots.upcoming = point + 1 < kPoints ? dots.b + point_bytes : start(next_strip);
      kernels_.winograd.multiply(dots);
      dots.b = dots.upcoming;
    }
  }

  // In runs of tiles that lie side by side.
  void Gather(const Run& run, Range tiles, Range columns, const Correction& correction, const Places& places,
              const std::byte* scratch) const {
    alignas(64) int32_t sums[4][4 * kTilesOfRun * kWidestStrip];
    const int64_t strip = kernels_.strip;
    const auto& [batch, y, x] = window_;
    for (int64_t tile = tiles.begin, count = 0; tile < tiles.end; tile += count) {
      const int64_t band = tile / across_, top = band % down_ * 4, left = tile % across_ * 4;
      count = std::min({kTilesOfRun, tiles.end - tile, across_ - left / 4});
      for (int64_t i = 0; i < count; ++i) {
        kernels_.winograd.gather(PartAt<int32_t>(scratch, sums_offset_) + (tile - tiles.begin + i) * strip,
                                 sums_stride_, columns.size(), sums[0] + 4 * i * strip, std::ssize(sums[0]));
      }
      for (int64_t line = top; line < std::min(top + 4, y.output); ++line) {
        RowKernelsOf(run.machine)
            .requantize({.row = (band / down_ * y.output + line) * x.output + left,
                         .column = columns.begin,
                         .rows = std::min(4 * count, x.output - left),
                         .columns = columns.size(),
                         .values = {sums[line - top], strip, 1},
                         .factor = factor_,
                         .correction = &correction},
                        sink_.pipeline, places);
      }
    }
  }

  const ProductKernels& kernels_;
  std::shared_ptr<const WinogradFilter> filter_;
  Window window_;
  int64_t channels_, columns_, across_, down_;  // the last two count tiles
  DType dtype_;
  float factor_, bias_factor_;
  Matrix input_;
  ZeroPoint zero_point_;
  Ref bias_;
  Sink sink_;
  Ints rows_;
  int64_t input_stride_, sums_stride_;  // from point to point
  Parts parts_;
  int64_t sums_offset_, padding_offset_;
};

bool SuitsWinograd(Value layer, const ProductKernels& kernels) {
  const Value weights = layer.input(1);
  if (!kernels.winograd.multiply || !layer.is(Op::kConv) || !weights.is_constant() ||
      layer.attrs().Int(Key::kGroup) != 1)
    return false;
  const Window window = WindowOf(layer);
  const auto is_plain = [](const Axis& axis) { return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1; };
  // The filter grows eight times, so each weight must serve many tiles. Where there are products of bytes, one of words
  // costs two of them.
  const int64_t cost = kernels.form == Form::kWords ? 1 : 2, tiles = TilesOf(window);
  return is_plain(window.y) && is_plain(window.x) && weights.dim(2) >= 16 * cost * cost && tiles >= 10 * cost * cost &&
         weights.dim(2) * weights.dim(3) <= 256 * 512 && tiles * kPoints * cost <= window.pixels() * 6;
}

}  // namespace

Emit SelectWinograd(const Tail& tail, Selection& selection) {
  const ProductKernels& kernels = ProductKernelsOf(selection.machine);
  const Value weights = tail.source.input(1);
  const Factor left = *FactorOf(tail.source, 0);
  if (left.is_wide() || !SuitsWinograd(tail.source, kernels)) return nullptr;
  const Digest key = KeyOf("winograd integers", weights).Add({weights.dim(2)}).digest();
  const auto filter = selection.weights.Get<WinogradFilter>(
      key, [&] { return MakeWinogradFilter(selection.weights, kernels, weights); });
  if (!filter) return nullptr;
  selection.absorbed.insert(selection.absorbed.end(), left.nodes.begin(), left.nodes.end());
  return [=](Builder& builder) {
    WinogradStep step(builder, tail, left, filter);
    const size_t scratch = step.scratch_bytes();
    builder.AddStep("int8_winograd", std::move(step), scratch);
  };
}

}  // namespace hb::cpu::integer
