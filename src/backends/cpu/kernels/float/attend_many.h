// Attention for many queries, as when a prompt is read. Each lane holds one query, so both products broadcast the keys
// and values from where they are, with no packing, and the softmax needs no sum across lanes.
#pragma once

#include "backends/cpu/kernels/float/attend_few.h"
#include "backends/cpu/kernels/float/pack.h"

namespace hb::cpu::HEXBRIDGE_ISA {

inline constexpr int kLaneTileRows = 6;

// c = a x b, plus c * shrink if that is not null. The rows of `b` and `c` are kPanel apart, and `shrink` is by column.
struct LaneProduct {
  const float* a;
  int64_t a_row_stride, a_column_stride, depth;
  const float *b, *shrink;
  float* c;
};

template <int kRows, int kVectors>
HWY_FLATTEN HWY_NOINLINE void LaneTile(const LaneProduct& p, int64_t row) {
  Sums<kRows, kVectors> sums;
  sums.ForEach([&](int i, int j) { sums.v[i][j] = Splat(0); });
  const int64_t row_stride = p.a_row_stride, column_stride = p.a_column_stride;
  const float *a = p.a + row * row_stride, *b = p.b;
  int64_t left = p.depth;
  do {
    const float* rows[kRows];
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) rows[i] = a + i * row_stride;
    sums.Add(rows, 0, b, nullptr);
    a += column_stride;
    Pin(a);
    b += kPanel;
  } while (--left > 0);
  float* c = p.c + row * kPanel;
  if (const float* shrink = p.shrink) {
    sums.ForEach([&](int i, int j) {
      Accumulate(sums.v[i][j], Whole().Load(c + i * kPanel + j * kLanes), Whole().Load(shrink + j * kLanes));
    });
  }
  sums.ForEach([&](int i, int j) { Whole().Store(sums.v[i][j], c + i * kPanel + j * kLanes); });
}

template <int kVectors>
HWY_INLINE void MultiplyLanes(const LaneProduct& p, int64_t rows) {
  int64_t row = 0;
  // Two tiles of four rows are faster than one of six and one of two.
  for (; rows - row >= kLaneTileRows && rows - row != 8; row += kLaneTileRows)
    LaneTile<kLaneTileRows, kVectors>(p, row);
  for (; rows - row >= 4; row += 4) LaneTile<4, kVectors>(p, row);
  for (; row < rows; ++row) LaneTile<1, kVectors>(p, row);
}

// Up to kPanel queries, one in each lane. Its matrices have a row of kPanel floats for each feature or key.
class QueryPanel {
 public:
  // Takes the queries from `first` on.
  void Start(const AttentionPart& p, int64_t first) {
    queries_ = p.queries + first;
    count_ = Lesser(p.query_count - first, kPanel);
    scores_ = p.scratch;
    bias_ = scores_ + kAttendedKeys * kPanel;
    features_ = bias_ + kAttendedKeys * kPanel + first * (p.depth + p.width);
    results_ = features_ + p.depth * kPanel;
    any_begin_ = all_end_ = INT64_MAX;
    any_end_ = all_begin_ = 0;
    for (int64_t i = 0; i < kPanel; ++i) {
      const AttendingQuery& query = queries_[Lesser(i, count_ - 1)];
      firsts_[i] = query.first;
      lasts_[i] = query.last;
      peaks_[i] = kLowestPeak;
      totals_[i] = 0;
      all_begin_ = Greater(all_begin_, query.first);
      all_end_ = Lesser(all_end_, query.last + int64_t{1});
      if (query.first > query.last) continue;
      any_begin_ = Lesser(any_begin_, query.first);
      any_end_ = Greater(any_end_, query.last + int64_t{1});
    }
    for (int64_t k = 0; k < p.depth; k += kAttendedKeys) {
      ToLanes(Lesser(p.depth - k, kAttendedKeys), p.scale, features_ + k * kPanel,
              [&](const AttendingQuery& query) { return query.features + k; });
    }
    for (int64_t i = 0; i < p.width * kPanel; i += kLanes) Whole().Store(Splat(0), results_ + i);
  }

  // Takes in a block of at most kAttendedKeys keys.
  void Attend(const AttentionPart& p, const KeyRun& block) {
    const int64_t begin = Greater(block.position, any_begin_), end = Lesser(block.position + block.count, any_end_);
    if (begin < end) AttendWith<kTileVectors>(p, PieceOf(block, begin - block.position, end - begin));
  }

  void Finish(const AttentionPart& p) const {
    const int64_t first = queries_ - p.queries;
    for (int64_t i = 0; i < count_; ++i) {
      p.peaks[first + i] = peaks_[i];
      p.totals[first + i] = totals_[i];
    }
    for (int64_t k = 0; k < p.width; k += kAttendedKeys) {
      const int64_t columns = Lesser(p.width - k, kAttendedKeys);
      Transpose(results_ + k * kPanel, kPanel, scores_, kAttendedKeys, count_, columns);
      for (int64_t i = 0; i < count_; ++i) {
        const Vector factor = InverseOrZero(Splat(totals_[i]));
        ForEachVector(columns, [&](int64_t j, auto lanes) {
          lanes.Store(lanes.Load(scores_ + i * kAttendedKeys + j) * factor, queries_[i].result + k + j);
        });
      }
    }
  }

 private:
  // Turns `columns` floats of each query, times `factor`, into the rows of `target`. It overwrites the scores.
  HWY_INLINE void ToLanes(int64_t columns, float factor, float* target, auto row_of) const {
    const int64_t padded = (count_ + kLanes - 1) / kLanes * kLanes;
    for (int64_t i = 0; i < padded; ++i) {
      const float* row = row_of(queries_[Lesser(i, count_ - 1)]);
      ForEachVector(columns, [&](int64_t j, auto lanes) {
        Whole().Store(lanes.Load(row + j) * Splat(factor), scores_ + i * kAttendedKeys + j);
      });
    }
    Transpose(scores_, kAttendedKeys, target, kPanel, columns, padded);
  }

  template <int kVectors>
  void AttendWith(const AttentionPart& p, const KeyRun& block) {
    if constexpr (kVectors > 1) {
      if (count_ <= (kVectors - 1) * kLanes) return AttendWith<kVectors - 1>(p, block);
    }
    if (queries_->bias) {
      ToLanes(block.count, 1, bias_, [&](const AttendingQuery& query) { return query.bias + block.position; });
    }
    MultiplyLanes<kVectors>({block.keys, block.key_stride, 1, p.depth, features_, nullptr, scores_}, block.count);
    for (int64_t lane = 0; lane < count_; lane += kLanes) Adjust(block, p.softcap, lane);
    float shrink[kPanel];
    Weigh<kVectors>(block.count, shrink);
    MultiplyLanes<kVectors>({block.values, 1, block.value_stride, block.count, scores_, shrink, results_}, p.width);
  }

  // Applies the softcap, the bias and the spans to one vector of queries.
  HWY_FLATTEN void Adjust(const KeyRun& block, float softcap, int64_t lane) const {
    const auto for_each_key = [&, scores = scores_ + lane, count = block.count](auto change) {
      for (int64_t key = 0; key < count; ++key) {
        Whole().Store(change(Whole().Load(scores + key * kPanel), key), scores + key * kPanel);
      }
    };
    if (softcap > 0) for_each_key([&](Vector score, int64_t) { return Softcap(score, softcap); });
    if (queries_->bias) {
      for_each_key(
          [bias = bias_ + lane](Vector score, int64_t key) { return score + Whole().Load(bias + key * kPanel); });
    }
    if (block.position >= all_begin_ && block.position + block.count <= all_end_) return;
    const hn::RebindToSigned<Floats> ints;
    const auto first = hn::LoadU(ints, firsts_ + lane), last = hn::LoadU(ints, lasts_ + lane);
    for_each_key([&, start = block.position](Vector score, int64_t key) {
      const auto position = hn::Set(ints, static_cast<int32_t>(start + key));
      const auto is_hidden = hn::Or(hn::Lt(position, first), hn::Gt(position, last));
      return hn::IfThenElse(hn::RebindMask(kFloats, is_hidden), Splat(-kInfinity), score);
    });
  }

  // One step of the online softmax: turns the scores into weights, and tells how the earlier results must shrink.
  template <int kVectors>
  HWY_FLATTEN void Weigh(int64_t keys, float* shrink) {
    float* const scores = scores_;
    Vector peaks[kVectors], totals[kVectors];
    const auto for_each = [](auto visit) { HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) visit(j, j * kLanes); };
    for_each([&](int j, int64_t lane) {
      peaks[j] = Whole().Load(peaks_ + lane);
      totals[j] = Splat(0);
    });
    for (const float* row = scores; row < scores + keys * kPanel; row += kPanel) {
      for_each([&](int j, int64_t lane) { peaks[j] = AtLeast(peaks[j], Whole().Load(row + lane)); });
    }
    for (float* row = scores; row < scores + keys * kPanel; row += kPanel) {
      for_each([&](int j, int64_t lane) {
        const Vector weight = ExpOrZero(Whole().Load(row + lane) - peaks[j]);
        Whole().Store(weight, row + lane);
        totals[j] += weight;
      });
    }
    for_each([&](int j, int64_t lane) {
      const Vector factor = ExpOrZero(Whole().Load(peaks_ + lane) - peaks[j]);
      Whole().Store(factor, shrink + lane);
      Whole().Store(hn::MulAdd(Whole().Load(totals_ + lane), factor, totals[j]), totals_ + lane);
      Whole().Store(peaks[j], peaks_ + lane);
    });
  }

  const AttendingQuery* queries_;
  int64_t count_;
  int64_t any_begin_, any_end_, all_begin_, all_end_;  // the positions that some query sees, and that all do
  float *features_, *results_;
  float *scores_, *bias_;  // shared by all panels
  int32_t firsts_[kPanel], lasts_[kPanel];
  float peaks_[kPanel], totals_[kPanel];
};

inline void AttendMany(const AttentionPart& p) {
  QueryPanel panels[kAttendingQueries / kPanel];
  const int64_t count = (p.query_count + kPanel - 1) / kPanel;
  for (int64_t i = 0; i < count; ++i) panels[i].Start(p, i * kPanel);
  for (const KeyRun& run : p.runs) {
    for (int64_t first = 0; first < run.count; first += kAttendedKeys) {
      for (int64_t i = 0; i < count; ++i) panels[i].Attend(p, PieceOf(run, first, kAttendedKeys));
    }
  }
  for (int64_t i = 0; i < count; ++i) panels[i].Finish(p);
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
