#include "base/small_vector.h"

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <random>
#include <vector>

namespace hb {
namespace {

TEST(SmallVector, FollowsTheStandardVectorAcrossItsInlineSize) {
  using Small = SmallVector<int, 3>;
  std::mt19937 random(1);
  std::array<Small, 2> ours;
  std::array<std::vector<int>, 2> theirs;
  for (int step = 0; step < 20000; ++step) {
    const size_t side = random() % 2, count = random() % 7;
    Small &a = ours[side], &other = ours[1 - side];
    std::vector<int>&b = theirs[side], &their_other = theirs[1 - side];
    const size_t place = random() % (b.size() + 1);
    const auto is_odd = [](int item) { return item % 2 != 0; };
    const std::function<void()> edits[] = {
        [&] { a.push_back(a.empty() ? step : a[0]), b.push_back(b.empty() ? step : b[0]); },
        [&] { a.resize(count, step), b.resize(count, step); },
        [&] { a = Small(count, step), b = std::vector<int>(count, step); },
        [&] { a = other, b = their_other; },
        [&] { a = Small(other), b = their_other; },
        [&] { std::swap(a, other), std::swap(b, their_other); },
        [&] { a.insert(a.begin() + place, count, step), b.insert(b.begin() + place, count, step); },
        [&] {
          a.insert(a.begin() + place, other.begin(), other.end());
          b.insert(b.begin() + place, their_other.begin(), their_other.end());
        },
        [&] { a.erase(a.begin() + place / 2, a.begin() + place), b.erase(b.begin() + place / 2, b.begin() + place); },
        [&] { EraseIf(a, is_odd), std::erase_if(b, is_odd); },
    };
    edits[random() % std::size(edits)]();
    ASSERT_TRUE(std::ranges::equal(a, b) && std::ranges::equal(other, their_other)) << step;
    ASSERT_EQ(a == other, b == their_other);
    ASSERT_EQ(a < other, b < their_other);
    ASSERT_THROW(a.at(a.size()), std::out_of_range);
  }
}

}  // namespace
}  // namespace hb
