// The reference kernel of kAttention, which ir/attention.h defines.
#include <cmath>
#include <numeric>

#include "ir/attention.h"
#include "ir/reference.h"
#include "ir/shape.h"

namespace hb::reference {
namespace {

// A softmax-weighted mean of rows, which takes one row at a time.
class WeightedMean {
 public:
  explicit WeightedMean(int64_t width) : sums_(width) {}

  void Add(double score, const float* row) {
    const double peak = std::max(peak_, score), shrink = std::exp(peak_ - peak), weight = std::exp(score - peak);
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] = sums_[i] * shrink + weight * row[i];
    total_ = total_ * shrink + weight;
    peak_ = peak;
  }

  void Store(bool zero_if_hidden, float* out) const {
    for (double sum : sums_) *out++ = total_ == 0 && zero_if_hidden ? 0 : static_cast<float>(sum / total_);
  }

 private:
  std::vector<double> sums_;
  double peak_ = Lowest(DType::kFloat64), total_ = 0;
};

}  // namespace

void Attention(const Call& call, Inputs in, void* out) {
  using At = AttentionInputs;
  const At at(in.size());
  const auto floats = [&](size_t input) { return static_cast<const float*>(in[input]); };
  const auto ints = [&](size_t input) { return static_cast<const int32_t*>(in[input]); };
  const Shape &shape = call.output.shape, &cache = call.inputs[At::kCachedKeys].shape;
  const int64_t heads = shape[1], queries = shape[2], width = shape[3], groups = cache[1], depth = cache[3];
  const int64_t rows = std::clamp<int64_t>(ints(At::kExtents)[0], 0, cache[2]);
  const int64_t added = at.has_new_rows ? call.inputs[At::kKeys].shape[2] : 0;
  const Shape bias_shape = at.bias ? call.inputs[*at.bias].shape : Shape{1, 1, 1, 0};
  const int64_t columns = std::clamp<int64_t>(ints(At::kExtents)[1], 0, bias_shape[3]);
  const double scale = call.attrs.Real(AttrKey::kScale), softcap = call.attrs.Real(AttrKey::kSoftcap);

  for (int64_t row = 0; row < Product(shape, 0, 3); ++row) {
    const int64_t b = row / (heads * queries), h = row / queries % heads, s = row % queries;
    const int64_t group = b * groups + h / (heads / groups), start = ints(At::kStarts)[b];
    const int64_t bias_row =
        (b % bias_shape[0] * bias_shape[1] + h % bias_shape[1]) * bias_shape[2] + s % bias_shape[2];
    const float* query = floats(At::kQueries) + row * depth;
    const int32_t* span = ints(At::kSpans) + (b * queries + s) * 2;
    const int64_t first = std::max(span[0], 0), end = std::min(span[1] + int64_t{1}, at.bias ? columns : INT64_MAX);
    WeightedMean mean(width);
    const auto see = [&](int64_t position, size_t keys, size_t values, int64_t index) {
      if (position < first || position >= end) return;
      const auto product = [](double x, double y) { return x * y; };
      double score =
          scale * std::inner_product(query, query + depth, floats(keys) + index * depth, 0.0, std::plus(), product);
      if (softcap > 0) score = softcap * std::tanh(score / softcap);
      if (at.bias) score += floats(*at.bias)[bias_row * columns + position];
      mean.Add(score, floats(values) + index * width);
    };
    for (int64_t j = 0; j < rows; ++j) {
      if (j < start || j >= start + added) see(j, At::kCachedKeys, At::kCachedValues, group * rows + j);
    }
    for (int64_t j = 0; j < added; ++j) see(start + j, At::kKeys, At::kValues, group * added + j);
    mean.Store(call.attrs.Int(AttrKey::kZeroIfHidden), static_cast<float*>(out) + row * width);
  }
}

}  // namespace hb::reference
