// Attention for a few queries that see the same keys, as when a token is generated. The lanes run along a key's
// features, and the time goes to reading the keys and values, which all the queries share.
#pragma once

#include "backends/cpu/kernels/float/gemm.h"
#include "backends/cpu/kernels/float/rows.h"

namespace hb::cpu::HEXBRIDGE_ISA {

// The queries whose sums are in registers together, and the keys in a block.
inline constexpr int kFewTogether = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int64_t kFewKeys = 128;
static_assert(kFewKeys <= 2 * kAttendedKeys);

HWY_INLINE Vector Softcap(Vector score, float cap) { return Tanh(score * Splat(1 / cap)) * Splat(cap); }

// Adds the blocks of four lanes together.
template <class D>
HWY_INLINE hn::Vec<hn::Full128<float>> SumQuads(D /*tag*/, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return SumQuads(half, hn::LowerHalf(half, v) + hn::UpperHalf(half, v));
  }
}

// The sum of each vector's lanes.
HWY_INLINE hn::Vec<hn::Full128<float>> SumEach(const Vector (&v)[4]) {
  const auto fold = [](Vector a, Vector b) {
    return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b);
  };
  return SumQuads(kFloats, fold(fold(v[0], v[2]), fold(v[1], v[3])));
}

// One block of keys, for the queries from `queries` on.
struct FewBlock {
  const AttendingQuery* queries;
  KeyRun run;
  float* scores;  // rows are kFewKeys apart
  const float* shrink;
};

template <int kQueries>
HWY_FLATTEN void ScoreFew(const FewBlock& block, int64_t depth, RowPrefetcher& next) {
  RowPrefetcher prefetcher = next;
  const KeyRun run = block.run;
  const float* queries[kQueries];
  HWY_UNROLL(4) for (int i = 0; i < kQueries; ++i) queries[i] = block.queries[i].features;
  for (int64_t first = 0; first < run.count; first += 4) {
    const float* keys[4];
    HWY_UNROLL(4) for (int j = 0; j < 4; ++j) {
      keys[j] = run.keys + Lesser(first + j, run.count - 1) * run.key_stride;
      prefetcher.Step();
    }
    Sums<kQueries, 4> sums;
    sums.ForEach([&](int i, int j) { sums.v[i][j] = Splat(0); });
    ForEachVector(depth, [&](int64_t k, auto lanes) {
      // One offset serves all eight rows. Clang would rather advance eight pointers.
      int64_t offset = k * sizeof(float);
      Pin(offset);
      const auto load = [&](const float* row) {
        return lanes.Load(reinterpret_cast<const float*>(reinterpret_cast<const char*>(row) + offset));
      };
      sums.ForEach([&](int i, int j) { Accumulate(sums.v[i][j], load(queries[i]), load(keys[j])); });
    });
    HWY_UNROLL(4) for (int i = 0; i < kQueries; ++i) {
      hn::StoreU(SumEach(sums.v[i]), hn::Full128<float>(), block.scores + i * kFewKeys + first);
    }
  }
  next = prefetcher;
}

template <int kQueries, int kVectors, class Lanes>
HWY_INLINE void WeighColumns(const FewBlock& block, int64_t column, Lanes lanes, RowPrefetcher& prefetcher) {
  const KeyRun run = block.run;
  const float* const scores = block.scores;
  Sums<kQueries, kVectors> sums;
  sums.ForEach([&](int i, int j) { sums.v[i][j] = Splat(0); });
  for (int64_t key = 0; key < run.count; ++key) {
    const float* row = run.values + key * run.value_stride + column;
    prefetcher.Step();
    Vector values[kVectors];
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) values[j] = lanes.Load(row + j * kLanes);
    HWY_UNROLL(4) for (int i = 0; i < kQueries; ++i) {
      const Vector weight = SplatFactor(scores[i * kFewKeys + key]);
      HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) Accumulate(sums.v[i][j], weight, values[j]);
    }
  }
  sums.ForEach([&](int i, int j) {
    float* result = block.queries[i].result + column + j * kLanes;
    lanes.Store(hn::MulAdd(lanes.Load(result), Splat(block.shrink[i]), sums.v[i][j]), result);
  });
}

// Shrinks the queries' results, and adds the block's values by their weights.
template <int kQueries>
HWY_FLATTEN void WeighFew(const FewBlock& block, int64_t width, RowPrefetcher& next) {
  RowPrefetcher prefetcher = next;
  int64_t column = 0;
  for (; column + 4 * kLanes <= width; column += 4 * kLanes)
    WeighColumns<kQueries, 4>(block, column, Whole(), prefetcher);
  ForEachVector(width - column,
                [&](int64_t j, auto lanes) { WeighColumns<kQueries, 1>(block, column + j, lanes, prefetcher); });
  next = prefetcher;
}

// The block's values are prefetched while its keys are read, and the keys of `next` while its values are.
template <int... kIndex>
HWY_INLINE void AttendFewBlock(const AttentionPart& p, const KeyRun& run, const KeyRun& next,
                               std::integer_sequence<int, kIndex...> /*all sizes*/) {
  using Phase = void (*)(const FewBlock&, int64_t, RowPrefetcher&);
  static constexpr Phase kScore[] = {ScoreFew<kIndex + 1>...}, kWeigh[] = {WeighFew<kIndex + 1>...};
  float shrink[kAttendingQueries];
  const auto for_all = [&](const Phase* phases, int64_t size, RowPrefetcher prefetcher) {
    for (int64_t i = 0; i < p.query_count; i += kFewTogether) {
      const FewBlock block{p.queries + i, run, p.scratch + i * kFewKeys, shrink + i};
      phases[Lesser(p.query_count - i, kFewTogether) - 1](block, size, prefetcher);
    }
  };
  const int64_t passes = (p.query_count + kFewTogether - 1) / kFewTogether;
  for_all(kScore, p.depth, {run.values, run.value_stride, p.width, run.count, passes});
  for (int64_t i = 0; i < p.query_count; ++i) {
    float* scores = p.scratch + i * kFewKeys;
    const float* bias = p.queries[i].bias;
    ForEachVector(run.count, [&](int64_t j, auto lanes) {
      Vector score = lanes.Load(scores + j) * Splat(p.scale);
      if (p.softcap > 0) score = Softcap(score, p.softcap);
      lanes.Store(bias ? score + lanes.Load(bias + run.position + j) : score, scores + j);
    });
  }
  Softmax({p.scratch, p.scratch, p.query_count, run.count, kFewKeys, kFewKeys, p.peaks, p.totals, shrink});
  for_all(kWeigh, p.width, {next.keys, next.key_stride, p.depth, next.count, passes * (p.width / (4 * kLanes))});
}

// The keys of `run` from its row `first`, at most `most` of them.
HWY_INLINE KeyRun PieceOf(const KeyRun& run, int64_t first, int64_t most) {
  return {run.keys + first * run.key_stride,
          run.values + first * run.value_stride,
          run.key_stride,
          run.value_stride,
          run.position + first,
          Lesser(most, run.count - first)};
}

HWY_INLINE Vector InverseOrZero(Vector total) { return hn::IfThenZeroElse(hn::Eq(total, Splat(0)), Splat(1) / total); }

inline void AttendFew(const AttentionPart& p) {
  for (int64_t i = 0; i < p.query_count; ++i) {
    p.peaks[i] = kLowestPeak;
    p.totals[i] = 0;
    ForEachVector(p.width, [&](int64_t j, auto lanes) { lanes.Store(Splat(0), p.queries[i].result + j); });
  }
  for (const KeyRun& run : p.runs) {
    RowPrefetcher first_keys(run.keys, run.key_stride, p.depth, Lesser(run.count, kFewKeys), 1);
    for (int64_t key = 0; key < Lesser(run.count, kFewKeys); ++key) first_keys.Step();
    for (int64_t first = 0; first < run.count; first += kFewKeys) {
      const KeyRun next = first + kFewKeys < run.count ? PieceOf(run, first + kFewKeys, kFewKeys) : KeyRun{};
      AttendFewBlock(p, PieceOf(run, first, kFewKeys), next, std::make_integer_sequence<int, kFewTogether>());
    }
  }
  for (int64_t i = 0; i < p.query_count; ++i) {
    float* result = p.queries[i].result;
    const Vector factor = InverseOrZero(Splat(p.totals[i]));
    ForEachVector(p.width, [&](int64_t j, auto lanes) { lanes.Store(lanes.Load(result + j) * factor, result + j); });
  }
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
