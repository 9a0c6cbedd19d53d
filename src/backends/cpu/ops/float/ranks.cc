// The steps that find the largest fp32 values along an axis: ArgMax, ArgMin and TopK.
#include <cmath>
#include <functional>

#include "backends/cpu/ops/float/selectors.h"

namespace hb::cpu {
namespace {

// Finds the first best element along the middle axis of a dense [outer, count, inner].
template <class IsBetter>
struct ArgExtremeStep {
  static constexpr int64_t kColumns = 256;
  Ref input, output;
  int64_t outer, count, inner;

  int32_t AlongRow(const float* row) const {
    float best = row[0];
    for (int64_t i = 1; i < count; ++i) {
      if (IsBetter()(row[i], best)) [[unlikely]] {
        best = row[i];
      }
    }
    return std::isnan(best) ? 0 : static_cast<int32_t>(std::find(row, row + count, best) - row);
  }

  void DownColumns(const float* rows, int64_t columns, int32_t* indices) const {
    float best[kColumns];
    std::copy_n(rows, columns, best);
    std::fill_n(indices, columns, 0);
    for (int32_t i = 1; i < count; ++i) {
      const float* row = rows + i * inner;
      for (int64_t j = 0; j < columns; ++j) {
        // A branch here would be mispredicted too often.
        indices[j] = std::max(indices[j], IsBetter()(row[j], best[j]) * i);
        best[j] = IsBetter()(row[j], best[j]) ? row[j] : best[j];
      }
    }
  }

  void operator()(const Run& run) const {
    const float* in = run.Get(input);
    auto* out = run.Get<int32_t>(output);
    const int64_t pieces = CeilDiv(inner, kColumns);
    run.team.ForRanges(outer * pieces, count * std::min(inner, kColumns), [&](IndexRange tasks, Worker&) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        if (inner == 1) {
          out[task] = AlongRow(in + task * count);
          continue;
        }
        const int64_t row = task / pieces, first = task % pieces * kColumns;
        DownColumns(in + row * count * inner + first, std::min(kColumns, inner - first), out + row * inner + first);
      }
    });
  }
};

// Gives the values or the indices of each row's `k` largest elements. NaN is above every number.
struct TopKStep {
  struct Entry {
    float value;
    int32_t index;
  };
  Ref input, output;
  int64_t rows, width, k;
  bool gives_indices;

  static bool IsAbove(float a, float b) { return !(a <= b) && !std::isnan(b); }

  // Leaves the best at the front of `entries`, in order. Candidates collect until there are 2k of them, and then the
  // worse half goes. After that, most elements fail one comparison with the worst that was kept.
  void Rank(const float* row, Entry* entries) const {
    const auto precedes = [](Entry a, Entry b) {
      return IsAbove(a.value, b.value) || (!IsAbove(b.value, a.value) && a.index < b.index);
    };
    int64_t size = 0;
    for (; size < k; ++size) entries[size] = {row[size], static_cast<int32_t>(size)};
    float worst = std::max_element(entries, entries + k, precedes)->value;
    for (int64_t i = k; i < width; ++i) {
      if (!IsAbove(row[i], worst)) continue;
      entries[size++] = {row[i], static_cast<int32_t>(i)};
      if (size < 2 * k) continue;
      std::nth_element(entries, entries + k - 1, entries + size, precedes);
      worst = entries[k - 1].value;
      size = k;
    }
    std::sort(entries, entries + size, precedes);
  }

  void operator()(const Run& run) const {
    run.team.ForRanges(rows, 2 * width, [&](IndexRange part, Worker& worker) {
      auto* entries = worker.Scratch<Entry>();
      for (int64_t row = part.begin; row < part.end; ++row) {
        Rank(run.Get(input) + row * width, entries);
        if (gives_indices) {
          std::transform(entries, entries + k, run.Get<int32_t>(output) + row * k, std::mem_fn(&Entry::index));
        } else {
          std::transform(entries, entries + k, run.Get(output) + row * k, std::mem_fn(&Entry::value));
        }
      }
    });
  }
};

}  // namespace

Emit SelectArgExtreme(Value node, Selection&) {
  if (!(node.is(Op::kArgMax) || node.is(Op::kArgMin)) || node.input(0).dtype() != DType::kFloat32) return nullptr;
  return [node](PlanBuilder& builder) {
    const Shape around = AroundAxis(node.input(0).shape(), static_cast<int>(node.attrs().Int(AttrKey::kAxis)));
    const Ref in = builder.ReadDense(node.input(0)), out = builder.Write(node, Layout::kDense).at;
    if (node.is(Op::kArgMax)) {
      builder.AddStep("arg_max", ArgExtremeStep<std::greater<>>{in, out, around[0], around[1], around[2]});
    } else {
      builder.AddStep("arg_min", ArgExtremeStep<std::less<>>{in, out, around[0], around[1], around[2]});
    }
  };
}

Emit SelectTopK(Value node, Selection&) {
  if (!(node.is(Op::kTopK) || node.is(Op::kTopKIndices)) || node.input(0).dtype() != DType::kFloat32) return nullptr;
  return [node](PlanBuilder& builder) {
    const int64_t k = node.dim(-1), width = node.input(0).dim(-1);
    const TopKStep step{
        builder.ReadDense(node.input(0)), builder.Write(node, Layout::kDense).at, node.count() / k, width, k,
        node.is(Op::kTopKIndices)};
    builder.AddStep("top_k", step, std::min(2 * k, width) * sizeof(TopKStep::Entry));
  };
}

}  // namespace hb::cpu
