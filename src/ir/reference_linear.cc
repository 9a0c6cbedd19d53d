// The reference kernels of matmul, convolution, pooling and sampling.
#include <cmath>

#include "ir/elements.h"
#include "ir/reference.h"
#include "ir/shape.h"

namespace hb::reference {
namespace {

using enum AttrKey;

// Integers are summed unsigned, so that overflow wraps.
void WithSum(DType dtype, auto function) { IsFloat(dtype) ? function(double{}) : function(uint64_t{}); }

// Loads the whole of input `index`, or gives `count` zeros if it is absent.
template <class Lane>
std::vector<Lane> LoadInput(const Call& call, Inputs in, size_t index, int64_t count = 0) {
  if (index >= in.size()) return std::vector<Lane>(count);
  std::vector<Lane> lanes(call.inputs[index].count());
  LoadElements(call.inputs[index].dtype, in[index], 0, 1, lanes.size(), lanes.data());
  return lanes;
}

// Calls visit(tap, input pixel) for each tap of output pixel `pixel` that falls inside the image.
void ForEachTap(const Call& call, const Ints& window, const Ints& dilation, int64_t pixel, auto visit) {
  const Shape &from = call.inputs[0].shape, &to = call.output.shape;
  const Ints &stride = call.attrs.List(kStride), &pads = call.attrs.List(kPadAmount);
  for (int64_t tap = 0; tap < window[0] * window[1]; ++tap) {
    const int64_t y = pixel / to[2] % to[1] * stride[0] - pads[0] + tap / window[1] * dilation[0];
    const int64_t x = pixel % to[2] * stride[1] - pads[2] + tap % window[1] * dilation[1];
    if (y >= 0 && y < from[1] && x >= 0 && x < from[2])
      visit(tap, (pixel / (to[1] * to[2]) * from[1] + y) * from[2] + x);
  }
}

// The two pixels that sampling at `place`, from -1 to 1, reads along an axis of `size`, each with its weight.
std::array<std::pair<int64_t, double>, 2> PixelsAround(float place, int64_t size, const Attrs& attrs) {
  const bool corners = attrs.Int(kAlignCorners);
  place = corners ? (place + 1) / 2 * (size - 1) : ((place + 1) * size - 1) / 2;
  place = std::fmin(std::fmax(place, -0x1p40F), 0x1p40F);
  if (attrs.Int(kMode) == kSampleNearest) place = std::nearbyint(place);
  const auto below = static_cast<int64_t>(std::floor(place));
  const double share = place - std::floor(place);
  std::array pixels{std::pair(below, 1 - share), std::pair(below + 1, share)};
  for (auto& [index, weight] : pixels) {
    if (attrs.Int(kPaddingMode) == kSampleZeros && (index < 0 || index >= size)) weight = 0;
    const PadScheme mirror = corners ? kPadReflect : kPadSymmetric;
    index = PaddedSource(index, size, attrs.Int(kPaddingMode) == kSampleReflection ? mirror : kPadEdge);
  }
  return pixels;
}

}  // namespace

void MatMul(const Call& call, Inputs in, void* out) {
  const Shape& shape = call.output.shape;
  const bool ta = call.attrs.Int(kTransposeA), tb = call.attrs.Int(kTransposeB);
  const int64_t m = shape.end()[-2], n = shape.back(), k = call.inputs[0].shape.end()[ta ? -2 : -1];
  const auto batch_of = [](const Shape& dims) { return Part(dims, 0, dims.size() - 2); };
  const Shape batch = batch_of(shape);
  const std::array strides{BroadcastStrides(batch_of(call.inputs[0].shape), batch),
                           BroadcastStrides(batch_of(call.inputs[1].shape), batch)};
  WithSum(call.output.dtype, [&]<class Lane>(Lane) {
    const auto a = LoadInput<Lane>(call, in, 0), b = LoadInput<Lane>(call, in, 1),
               bias = LoadInput<Lane>(call, in, 2, n);
    std::vector<Lane> row;
    int64_t done = 0;
    ForEachRow(batch, strides, [&](const auto& at, int64_t length, const auto& steps) {
      for (int64_t i = 0; i < length * m; ++i, done += n) {
        const Lane* left = a.data() + (at[0] + i / m * steps[0]) * m * k;
        const Lane* right = b.data() + (at[1] + i / m * steps[1]) * k * n;
        row = bias;
        for (int64_t p = 0; p < k; ++p) {
          const Lane factor = left[ta ? p * m + i % m : i % m * k + p];
          for (int64_t j = 0; j < n; ++j) row[j] += factor * right[tb ? j * k + p : p * n + j];
        }
        StoreElements(call.output.dtype, out, done, 1, n, row.data());
      }
    });
  });
}

void Conv(const Call& call, Inputs in, void* out) {
  const Shape& filter = call.inputs[1].shape;
  const int64_t channels = call.inputs[0].shape[3], depth = filter[2], outputs = filter[3];
  const int64_t per_group = outputs / call.attrs.Int(kGroup);
  WithSum(call.output.dtype, [&]<class Lane>(Lane) {
    const auto x = LoadInput<Lane>(call, in, 0), w = LoadInput<Lane>(call, in, 1);
    const auto bias = LoadInput<Lane>(call, in, 2, outputs);
    std::vector<Lane> sums;
    for (int64_t pixel = 0; pixel < call.output.count() / outputs; ++pixel) {
      sums = bias;
      ForEachTap(call, filter, call.attrs.List(kDilation), pixel, [&](int64_t tap, int64_t source) {
        for (int64_t c = 0; c < channels; ++c) {
          const Lane* weights = &w[(tap * depth + c % depth) * outputs];
          const int64_t first = c / depth * per_group;
          for (int64_t o = first; o < first + per_group; ++o) sums[o] += x[source * channels + c] * weights[o];
        }
      });
      StoreElements(call.output.dtype, out, pixel * outputs, 1, outputs, sums.data());
    }
  });
}

void Pool(const Call& call, Inputs in, void* out) {
  const int64_t channels = call.output.shape[3];
  const Ints &window = call.attrs.List(kFilterSize), dense{1, 1};
  const bool is_max = call.op == Op::kMaxPool;
  const auto x = LoadInput<double>(call, in, 0);
  const double start = !is_max ? 0 : IsFloat(call.output.dtype) ? -INFINITY : Lowest(call.output.dtype);
  std::vector<double> result;
  for (int64_t pixel = 0; pixel < call.output.count() / channels; ++pixel) {
    result.assign(channels, start);
    int64_t taps = 0;
    ForEachTap(call, window, dense, pixel, [&](int64_t, int64_t source) {
      ++taps;
      for (int64_t c = 0; c < channels; ++c) {
        const double value = x[source * channels + c];
        result[c] = is_max ? std::max(result[c], value) : result[c] + value;
      }
    });
    if (call.attrs.Int(kCountPad)) taps = Product(window);
    for (double& value : result) value /= is_max ? 1 : std::max<int64_t>(taps, 1);
    StoreElements(call.output.dtype, out, pixel * channels, 1, channels, result.data());
  }
}

void GridSample(const Call& call, Inputs in, void* out) {
  const Shape &from = call.inputs[0].shape, &to = call.output.shape;
  const auto x = LoadInput<double>(call, in, 0), grid = LoadInput<double>(call, in, 1);
  std::vector<double> sums;
  for (int64_t point = 0; point < Product(to, 0, 3); ++point) {
    sums.assign(to[3], 0);
    for (const auto& [row, down] : PixelsAround(grid[2 * point + 1], from[1], call.attrs)) {
      for (const auto& [column, across] : PixelsAround(grid[2 * point], from[2], call.attrs)) {
        const double* pixel = &x[((point / (to[1] * to[2]) * from[1] + row) * from[2] + column) * to[3]];
        for (int64_t c = 0; c < to[3] && down * across != 0; ++c) sums[c] += pixel[c] * down * across;
      }
    }
    StoreElements(call.output.dtype, out, point * to[3], 1, to[3], sums.data());
  }
}

}  // namespace hb::reference
