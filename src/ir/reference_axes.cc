// The reference kernels that work along axes: reductions, scans, top-k, softmax and norms.
#include <cmath>
#include <numeric>

#include "ir/elements.h"
#include "ir/reference.h"
#include "ir/shape.h"

namespace hb::reference {
namespace {

using enum AttrKey;

// The type to accumulate in. Integers are unsigned, so that overflow wraps.
template <class Lane>
using Wrapping = std::conditional_t<std::is_integral_v<Lane>, uint64_t, Lane>;

// Views the input as `around`, which is {outer, axis, inner}. Calls `change` on each line along the middle axis, and
// writes the first `kept` lanes of the changed line to the output.
template <class Lane>
void MapLines(const Call& call, const void* in, void* out, const Shape& around, int64_t kept, auto change) {
  std::vector<Lane> line(around[1]);
  for (int64_t outer = 0; outer < around[0]; ++outer) {
    for (int64_t inner = 0; inner < around[2]; ++inner) {
      LoadElements(call.inputs[0].dtype, in, outer * around[1] * around[2] + inner, around[2], around[1], line.data());
      change(line);
      StoreElements(call.output.dtype, out, outer * kept * around[2] + inner, around[2], kept, line.data());
    }
  }
}

Shape AroundItsAxis(const Call& call) {
  return AroundAxis(call.inputs[0].shape, static_cast<int>(call.attrs.Int(kAxis)));
}

template <class Lane>
Lane Identity(Op op, DType dtype) {
  if (op != Op::kReduceMax && op != Op::kReduceMin) return op == Op::kReduceProd ? 1 : 0;
  const double highest = IsFloat(dtype) ? INFINITY : Highest(dtype), lowest = IsFloat(dtype) ? -highest : Lowest(dtype);
  return LoadElement<Lane>(DType::kFloat64, op == Op::kReduceMax ? &lowest : &highest, 0);
}

template <class Lane>
Lane Combine(Op op, Lane total, Lane value) {
  if (op == Op::kReduceProd) return Wrapping<Lane>(total) * value;
  if (op != Op::kReduceMax && op != Op::kReduceMin) return Wrapping<Lane>(total) + value;
  if (std::isnan(value)) return value;
  return op == Op::kReduceMax ? std::max(total, value) : std::min(total, value);
}

}  // namespace

void Reduce(const Call& call, Inputs in, void* out) {
  const TensorType& input = call.inputs[0];
  Shape kept = input.shape;
  for (int64_t axis : call.attrs.List(kAxes)) kept[axis] = 1;
  WithLane(input.dtype, [&]<class Lane>(Lane) {
    std::vector<Lane> totals(call.output.count(), Identity<Lane>(call.op, input.dtype)), row;
    int64_t done = 0;
    ForEachRow<1>(input.shape, {BroadcastStrides(kept, input.shape)}, [&](auto& at, int64_t length, auto& step) {
      row.resize(length);
      LoadElements(input.dtype, in[0], done, 1, length, row.data());
      done += length;
      for (int64_t i = 0; i < length; ++i) {
        Lane& total = totals[at[0] + i * step[0]];
        total = Combine(call.op, total, row[i]);
      }
    });
    const int64_t reduced = input.count() / call.output.count();
    const auto count = static_cast<Lane>(reduced);
    if (call.op == Op::kReduceMean && count != 0) {
      for (Lane& total : totals) total /= count;
    }
    StoreElements(call.output.dtype, out, 0, 1, totals.size(), totals.data());
  });
}

void ArgExtreme(const Call& call, Inputs in, void* out) {
  WithLane(call.inputs[0].dtype, [&]<class Lane>(Lane) {
    MapLines<Lane>(call, in[0], out, AroundItsAxis(call), 1, [&](std::vector<Lane>& line) {
      const auto begin = line.begin(), end = line.end();
      line[0] = (call.op == Op::kArgMax ? std::max_element(begin, end) : std::min_element(begin, end)) - begin;
    });
  });
}

void CumSum(const Call& call, Inputs in, void* out) {
  const Shape around = AroundItsAxis(call);
  const bool exclusive = call.attrs.Int(kExclusive), reverse = call.attrs.Int(kReverse);
  WithLane(call.inputs[0].dtype, [&]<class Lane>(Lane) {
    MapLines<Lane>(call, in[0], out, around, around[1], [&](std::vector<Lane>& line) {
      Wrapping<Lane> total = 0;
      for (size_t i = 0; i < line.size(); ++i) {
        Lane& value = line[reverse ? line.size() - 1 - i : i];
        const Lane before = total;
        total += value;
        value = exclusive ? before : Lane(total);
      }
    });
  });
}

void TopK(const Call& call, Inputs in, void* out) {
  const Shape around = AroundAxis(call.inputs[0].shape, call.inputs[0].rank() - 1);
  const int64_t k = call.attrs.Int(kK);
  Ints order(around[1]);
  WithLane(call.inputs[0].dtype, [&]<class Lane>(Lane) {
    std::vector<Lane> best(k);
    MapLines<Lane>(call, in[0], out, around, k, [&](std::vector<Lane>& line) {
      const auto rank = [&](int64_t i) {
        return std::tuple(std::isnan(line[i]), std::isnan(line[i]) ? 0 : line[i], -i);
      };
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + k, order.end(),
                        [&](int64_t a, int64_t b) { return rank(a) > rank(b); });
      for (int64_t i = 0; i < k; ++i) best[i] = call.op == Op::kTopK ? line[order[i]] : Lane(order[i]);
      std::copy(best.begin(), best.end(), line.begin());
    });
  });
}

void WindowSoftmax(const Call& call, Inputs in, void* out) {
  const Shape& shape = call.output.shape;
  const Shape rows = With(shape, call.output.rank() - 1, 1);
  const auto for_each_row = [&](size_t input) {
    std::vector<int32_t> bounds(Product(rows));
    CopyStrided(rows, sizeof(int32_t), in[input], BroadcastStrides(call.inputs[input].shape, rows), bounds.data(),
                StridesOf(rows));
    return bounds;
  };
  const std::vector<int32_t> first = for_each_row(1), last = for_each_row(2);
  size_t row = 0;
  MapLines<double>(call, in[0], out, {Product(rows), shape.back(), 1}, shape.back(), [&](std::vector<double>& line) {
    for (int64_t i = 0; i < std::ssize(line); ++i) {
      if (i < first[row] || i > last[row]) line[i] = -INFINITY;
    }
    ++row;
    const double peak = std::max(*std::max_element(line.begin(), line.end()), Lowest(DType::kFloat64));
    double total = 0;
    for (double& value : line) total += value = std::exp(value - peak);
    if (total == 0 && call.attrs.Int(kZeroIfHidden)) return;
    for (double& value : line) value /= total;
  });
}

void Softmax(const Call& call, Inputs in, void* out) {
  const Shape around = AroundItsAxis(call);
  MapLines<double>(call, in[0], out, around, around[1], [&](std::vector<double>& line) {
    const double peak = *std::max_element(line.begin(), line.end());
    double total = 0;
    for (double value : line) total += std::exp(value - peak);
    for (double& value : line) {
      value = call.op == Op::kSoftmax ? std::exp(value - peak) / total : value - peak - std::log(total);
    }
  });
}

void Norm(const Call& call, Inputs in, void* out) {
  const int64_t width = call.inputs[1].count();
  std::vector<double> gamma(width), beta(width);
  LoadElements(call.inputs[1].dtype, in[1], 0, 1, width, gamma.data());
  if (in.size() > 2) LoadElements(call.inputs[2].dtype, in[2], 0, 1, width, beta.data());
  MapLines<double>(call, in[0], out, {call.output.count() / width, width, 1}, width, [&](std::vector<double>& line) {
    const double mean = call.op == Op::kLayerNorm ? std::accumulate(line.begin(), line.end(), 0.0) / width : 0;
    double squares = 0;
    for (double value : line) squares += (value - mean) * (value - mean);
    const double deviation = std::sqrt(squares / width + call.attrs.Real(kEpsilon));
    for (int64_t i = 0; i < width; ++i) line[i] = (line[i] - mean) / deviation * gamma[i] + beta[i];
  });
}

}  // namespace hb::reference
