// The parts of checking that need no backend: what agrees, which runs are compared, and the search for a region.
#include <gtest/gtest.h>

#include "verify/agreement.h"
#include "verify/coverage.h"
#include "verify/region.h"

namespace hb {
namespace {

ValueRange RangeOfFloats(const std::vector<float>& values) {
  return ScanRange(DType::kFloat32, values.data(), std::ssize(values));
}

TEST(Range, FindsEachExtremeWhereverItLies) {
  for (const size_t place : {0, 15, 16, 2047, 2048, 4100}) {
    std::vector<float> values(4101, 2);
    values[place] = -0.5;
    const ValueRange range = RangeOfFloats(values);
    EXPECT_EQ(std::tuple(range.low, range.high, range.least, range.is_finite()), std::tuple(-0.5, 2.0, 0.5, true));
    values[place] = NAN;
    EXPECT_TRUE(RangeOfFloats(values).has_nan);
    values[place] = -INFINITY;
    EXPECT_FALSE(RangeOfFloats(values).has_nan || RangeOfFloats(values).is_finite());
  }
}

bool Agrees(std::vector<float> got, std::vector<float> expected, const Leeway& leeway = {}) {
  return Excess(Measure({DType::kFloat32, {std::ssize(got)}}, got.data(), expected.data()), leeway) <= 1;
}

TEST(Agreement, IsRelativeToThePeak) {
  EXPECT_TRUE(Agrees({100.5, 1}, {100, 1.5}));
  EXPECT_FALSE(Agrees({100, 1}, {100, 2}));
  EXPECT_FALSE(Agrees({0, 0}, {1e-9, 2e-9}));
}

TEST(Agreement, NeedsTheSameNonNumbersAndMasks) {
  EXPECT_TRUE(Agrees({NAN, -INFINITY, 1}, {NAN, -INFINITY, 1}));
  EXPECT_FALSE(Agrees({131008, 1}, {INFINITY, 1}));
  EXPECT_FALSE(Agrees({-3e38, 2}, {-3e38, 1}));
}

TEST(Agreement, ExcusesRoundingOnlyInADeepGraphAndTiesInAny) {
  std::vector<float> expected(100, 1), got = expected;
  got[0] = 1.05;
  const Difference spread{.largest = 1, .rms = 1};
  EXPECT_FALSE(Agrees(got, expected, {.depth = 200}));
  EXPECT_FALSE(Agrees(got, expected, {.depth = 3, .rounding = spread}));
  EXPECT_TRUE(Agrees(got, expected, {.depth = 200, .rounding = spread}));
  EXPECT_TRUE(Agrees(got, expected, {.depth = 3, .ties = spread}));
}

InputLevels LevelsOf(const std::vector<float>& values) { return {{RangeOfFloats(values), true}}; }

TEST(Coverage, VouchesOnlyForInputsLikeThoseCompared) {
  Coverage coverage;
  EXPECT_FALSE(coverage.Covers(LevelsOf({0, 0})));
  coverage.Add(LevelsOf({0, 0}));
  coverage.Add(LevelsOf({100, 50}));
  EXPECT_TRUE(coverage.Covers(LevelsOf({0, 0})));
  EXPECT_TRUE(coverage.Covers(LevelsOf({150, 20})));
  for (const std::vector<float>& other : {std::vector<float>{1, 0.5}, {300, 50}, {100, -50}, {100, 0}, {100, NAN}}) {
    EXPECT_FALSE(coverage.Covers(LevelsOf(other))) << other[0] << " " << other[1];
  }
}

TEST(Sampler, ThinsOutAndResumesBeyondAllThatItCounted) {
  Sampler sampler;
  std::vector<int> picked;
  for (int run = 1; run <= 1000; ++run) {
    if (sampler.PicksNext()) picked.push_back(run);
    EXPECT_GT(sampler.GapToResume(), run);
  }
  EXPECT_EQ(picked, (std::vector{8, 24, 56, 120, 248, 504}));
}

struct Search {
  std::vector<size_t> region;
  int trials = 0;
};

// Among 256 suspects of eight kinds in turn.
Search SearchFor(const std::vector<size_t>& faults, int budget) {
  std::vector<int> kinds(256);
  for (size_t i = 0; i < kinds.size(); ++i) kinds[i] = static_cast<int>(i % 8);
  Search search;
  const std::vector<bool> on_host = SmallestRegion(kinds, {budget, 60}, [&](const std::vector<bool>& tried) {
    ++search.trials;
    return std::ranges::all_of(faults, [&](size_t fault) { return tried[fault]; });
  });
  for (size_t i = 0; i < on_host.size(); ++i) {
    if (on_host[i]) search.region.push_back(i);
  }
  return search;
}

TEST(Region, IsExactlyTheFaultsWithinFewTrials) {
  for (const std::vector<size_t>& faults : {std::vector<size_t>{0}, {255}, {100}, {3, 200}, {127, 128}}) {
    const Search search = SearchFor(faults, 64);
    EXPECT_EQ(search.region, faults);
    EXPECT_LE(search.trials, 16 * faults.size());
  }
}

TEST(Region, TakesAFaultInEveryLayerAtOnce) {
  std::vector<size_t> faults;
  for (size_t i = 5; i < 256; i += 8) faults.push_back(i);
  EXPECT_EQ(SearchFor(faults, 24).region, faults);
}

TEST(Region, HoldsTheFaultsWhenTheBudgetEnds) {
  for (int budget = 0; budget < 12; ++budget) {
    const Search search = SearchFor({70, 201}, budget);
    EXPECT_EQ(std::ranges::count(search.region, 70) + std::ranges::count(search.region, 201), 2);
    EXPECT_LE(search.trials, budget);
  }
}

}  // namespace
}  // namespace hb
