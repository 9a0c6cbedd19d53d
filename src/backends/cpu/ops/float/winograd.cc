#include "backends/cpu/ops/float/winograd.h"

#include "backends/cpu/ops/float/linear.h"

namespace hb::cpu {
namespace {

// A filter in the transformed domain. For each strip of outputs and each point, it holds a packed matrix of input
// channels by outputs.
struct WinogradFilter {
  int64_t tile = 0;  // the side of an output tile, or zero if a direct convolution is faster
  std::shared_ptr<std::byte> points;
};

const WinogradKernels& KernelsFor(const Machine& machine, int64_t tile) {
  return tile == 2 ? machine.floats.winograd2 : machine.floats.winograd4;
}

// The tiles along one axis. With a dilation, the outputs of a tile are that far apart, and as many tiles interleave.
int64_t TilesAlong(const WindowAxis& axis, int64_t tile) {
  const int64_t span = tile * axis.dilation;
  return axis.output / span * axis.dilation + std::min(axis.output % span, axis.dilation);
}

// The share of a direct convolution's work that is left once it skips padding. It skips next to none without dilation.
double ShareInside(const WindowAxis& axis) {
  if (axis.dilation == 1) return 1;
  int64_t inside = 0;
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const int64_t first = axis.InputIndex(0, tap);
    inside += std::clamp<int64_t>(first + axis.output, 0, axis.input) - std::clamp<int64_t>(first, 0, axis.input);
  }
  return static_cast<double>(inside) / (axis.taps * axis.output);
}

// Returns the fastest tile size, or 0 for a direct convolution, by a cost model that counts multiplications. The model
// leaves out the batch, so that an image gives the same result in any batch.
int64_t ChooseTile(const SlidingWindow& window, int64_t channels, int64_t outputs) {
  // Fetching a weight takes as long as `fetch` multiplications by it. That is more for a filter that is too large to
  // stay in the last-level cache from one run to the next. Transforming a value takes as long as kTransform.
  constexpr int64_t kTransform = 24, kLargeFilter = 56000;
  const int64_t fetch = channels * outputs > kLargeFilter ? 26 : 14;
  const auto cost = [&](int64_t tile) {
    const int64_t tiles = TilesAlong(window.y, tile) * TilesAlong(window.x, tile);
    const int64_t transforms = tile == 1 ? 0 : tiles * (channels + outputs) * kTransform;
    return (tile + 2) * (tile + 2) * (std::max(tiles, fetch) * channels * outputs + transforms);
  };
  // A larger tile makes the transformed filter larger, so it must gain at least a tenth.
  const int64_t best = cost(4) < cost(2) * 9 / 10 ? 4 : 2;
  return cost(best) < 0.9 * cost(1) * ShareInside(window.y) * ShareInside(window.x) ? best : 0;
}

WinogradFilter Transform(PlanBuilder& builder, Value filter, int64_t tile) {
  if (tile == 0) return {};
  const FloatKernels& kernels = builder.machine().floats;
  const int64_t channels = filter.dim(2), outputs = filter.dim(3), points = (tile + 2) * (tile + 2);
  WinogradFilter result{
      tile, builder.weights().AllocatePacked(points * channels * RoundUp(outputs, kernels.lanes) * sizeof(float))};
  const Blob source = filter->constant->Read();
  // Packing only moves values, so the nine taps can be packed first, and then transformed as flat arrays.
  std::vector<float> taps(9 * channels * kStrip);
  for (int64_t first = 0; first < outputs; first += kStrip) {
    const int64_t width = std::min(kStrip, outputs - first), size = channels * RoundUp(width, kernels.lanes);
    for (int64_t tap = 0; tap < 9; ++tap) {
      const Block block{const_cast<float*>(source.as<float>().data()) + tap * channels * outputs + first, outputs, 1};
      kernels.pack(block, channels, width, taps.data() + tap * size);
    }
    kernels.flush(taps.data(), 9 * size);
    float* strip = reinterpret_cast<float*>(result.points.get()) + points * channels * first;
    KernelsFor(builder.machine(), tile).filter(taps.data(), size, strip, size, size);
  }
  return result;
}

// A task takes a block of tiles and a strip of output channels. A thread transforms a block's input once for all the
// strips that it takes.
struct WinogradStep {
  SlidingWindow window;
  int64_t tile, channels, outputs, most_tiles;
  int64_t down, across;  // the tiles of an image
  Matrix input, output;
  Ref filter, zeros;
  Epilogue epilogue;

  int64_t points() const { return (tile + 2) * (tile + 2); }
  int64_t dilation() const { return window.x.dilation; }
  // Points whose distance is a large power of two would compete for the same cache sets. So the stride is an odd number
  // of cache lines.
  static int64_t PointStride(int64_t tiles, int64_t width) { return (RoundUp(tiles * width, 16) | 16); }
  size_t scratch_bytes() const {
    return points() * (PointStride(most_tiles, channels) + PointStride(most_tiles, kStrip)) * sizeof(float);
  }

  struct Corner {
    int64_t image, y, x;
  };
  Corner CornerOf(int64_t index) const {
    const auto start = [&](int64_t i) { return i / dilation() * dilation() * tile + i % dilation(); };
    return {index / across / down, start(index / across % down), start(index % across)};
  }

  void TransformInput(const Run& run, IndexRange tiles, float* transformed) const {
    const StridedRows<> in = run.Get(input);
    const float *pixels[36], *padding = run.Get(zeros);
    for (int64_t index = tiles.begin; index < tiles.end; ++index, transformed += channels) {
      const Corner corner = CornerOf(index);
      for (int64_t i = 0, point = 0; i < tile + 2; ++i) {
        for (int64_t j = 0; j < tile + 2; ++j) {
          const int64_t y = window.y.InputIndex(corner.y, i), x = window.x.InputIndex(corner.x, j);
          const bool inside = window.y.Inside(y) && window.x.Inside(x);
          pixels[point++] = inside ? in[(corner.image * window.y.input + y) * window.x.input + x] : padding;
        }
      }
      KernelsFor(run.machine, tile).input({pixels, channels, transformed, PointStride(tiles.size(), channels)});
    }
  }

  void TransformOutput(const Run& run, IndexRange tiles, IndexRange columns, const float* products) const {
    const StridedRows<> out = run.Get(output), residual = run.Get(epilogue.residual);
    int64_t waiting = 0;  // the width of the tiles just before this one whose epilogue has yet to run
    for (int64_t index = tiles.begin; index < tiles.end; ++index, products += kStrip) {
      const Corner corner = CornerOf(index);
      const int64_t first = (corner.image * window.y.output + corner.y) * window.x.output + corner.x;
      const WinogradOutput result{.points = products,
                                  .point_stride = PointStride(tiles.size(), kStrip),
                                  .channels = columns.size(),
                                  .height = std::min(tile, CeilDiv(window.y.output - corner.y, dilation())),
                                  .width = std::min(tile, CeilDiv(window.x.output - corner.x, dilation())),
                                  .bias = epilogue.bias ? run.Get(epilogue.bias) + columns.begin : nullptr,
                                  .addend = residual.data ? residual[first] + columns.begin : nullptr,
                                  .addend_stride = residual.stride * dilation(),
                                  .output = out[first] + columns.begin,
                                  .output_stride = out.stride * dilation(),
                                  .image_width = window.x.output,
                                  .bounds = epilogue.bounds};
      KernelsFor(run.machine, tile).output(result);
      if (dilation() == 1 && index + 1 < tiles.end && corner.x + tile < window.x.output) {
        waiting += tile;
        continue;
      }
      const int64_t runs = dilation() == 1 ? 1 : result.width, length = result.width / runs;
      for (int64_t i = 0; i < result.height; ++i) {
        for (int64_t j = 0; j < runs; ++j) {
          const int64_t pixel = first + (i * window.x.output + j) * dilation();
          epilogue.Finish(run, out, {pixel - waiting, pixel + length}, columns);
        }
      }
      waiting = 0;
    }
  }

  void Multiply(const Run& run, int64_t tiles, IndexRange columns, const float* transformed, float* products) const {
    const int64_t lanes = run.machine.floats.lanes, width = RoundUp(columns.size(), lanes), size = channels * width;
    const float* weights = run.Get(filter) + points() * channels * columns.begin;
    for (int64_t point = 0; point < points(); ++point, weights += size) {
      run.machine.floats.multiply({.rows = tiles,
                                   .columns = width,
                                   .depth = channels,
                                   .a = transformed + point * PointStride(tiles, channels),
                                   .a_stride = channels,
                                   .b = weights,
                                   .c = products + point * PointStride(tiles, kStrip),
                                   .c_stride = kStrip,
                                   .prefetch = weights + size,
                                   .prefetch_bytes = size * static_cast<int64_t>(sizeof(float))});
    }
  }

  void operator()(const Run& run) const {
    const int64_t tiles = window.batch * down * across, strips = CeilDiv(outputs, kStrip), threads = run.team.size();
    int64_t blocks = CeilDiv(tiles, most_tiles);
    // If all tiles fit one block and there are enough strips, the threads share the strips. Splitting the tiles would
    // make each thread fetch the whole filter.
    if (blocks > 1 || strips < threads) blocks = std::min(RoundUp(blocks, threads), tiles);
    run.team.For(blocks * strips, [&](int64_t task, Worker& worker) {
      const int64_t block = task / strips, first = task % strips * kStrip;
      const IndexRange range = Share(tiles, blocks, block), columns{first, std::min(first + kStrip, outputs)};
      float *transformed = worker.Scratch(), *products = transformed + points() * PointStride(range.size(), channels);
      if (std::exchange(worker.scratch_tag, block) != block) TransformInput(run, range, transformed);
      Multiply(run, range.size(), columns, transformed, products);
      TransformOutput(run, range, columns, products);
    });
  }
};

}  // namespace

bool SuitsWinograd(Value layer) {
  if (!layer.is(Op::kConv) || !layer.input(1).is_constant() || layer.attrs().Int(AttrKey::kGroup) != 1) return false;
  const SlidingWindow window = WindowOf(layer);
  const auto is_plain = [](const WindowAxis& axis) { return axis.taps == 3 && axis.stride == 1; };
  return is_plain(window.y) && is_plain(window.x) && window.y.dilation == window.x.dilation &&
         layer.input(1).dim(2) >= 8;
}

void EmitWinograd(const EpilogueMatch& match, PlanBuilder& builder) {
  const Value conv = match.layer, weights = conv.input(1);
  const SlidingWindow window = WindowOf(conv);
  const int64_t channels = weights.dim(2), outputs = weights.dim(3);
  // The key leaves out the image size, so the first shape decides the tile for all. Otherwise a model with dynamic
  // shapes would hold its weights in several forms.
  const Digest key =
      backend::WeightKey("winograd").Add(weights->constant->key()).Add({channels, window.x.dilation}).digest();
  const auto filter = builder.weights().Get<WinogradFilter>(key, [&] {
    return std::make_shared<WinogradFilter>(Transform(builder, weights, ChooseTile(window, channels, outputs)));
  });
  const Ref points = builder.Keep(filter, filter->points.get());
  if (filter->tile == 0) return EmitLinear(match, builder);

  WinogradStep step{.window = window, .tile = filter->tile, .channels = channels, .outputs = outputs, .filter = points};
  step.down = TilesAlong(window.y, step.tile);
  step.across = TilesAlong(window.x, step.tile);
  // The transformed block should stay in the cache, but a large filter must serve enough tiles to be worth fetching.
  const int64_t level2 = builder.machine().caches.level2, point_bytes = step.points() * sizeof(float);
  const int64_t cached = level2 / 2 / (point_bytes * (channels + kStrip));
  const int64_t least = point_bytes * channels * outputs > level2 / 2 ? 48 : 12;
  step.most_tiles = std::min(std::clamp<int64_t>(cached, least, 48), window.batch * step.down * step.across);
  step.zeros = builder.Zeros(channels * sizeof(float));
  step.epilogue = Epilogue(builder, match, conv.input(2));
  step.input = builder.ReadRows(conv.input(0));
  step.output = builder.WriteRows(match.result, match.residual);
  builder.AddStep(step.tile == 2 ? "winograd2" : "winograd4", step, step.scratch_bytes());
}

}  // namespace hb::cpu
