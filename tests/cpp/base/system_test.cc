#include "base/system.h"

#include <cstdio>
#include <cstdlib>

#include "base/pages.h"
#include "base/scratch.h"

namespace hb {
namespace {

TEST(System, VariablesHoldAnyTextAndAnEmptyOneIsUnset) {
  for (const std::string& value : {std::string("é;模型 😀"), std::string(5000, 'x')}) {
    SetVariable("HEXBRIDGE_TEST_VARIABLE", value);
    EXPECT_EQ(GetVariable("HEXBRIDGE_TEST_VARIABLE"), value);
  }
  SetVariable("HEXBRIDGE_TEST_VARIABLE", "");
  EXPECT_FALSE(GetVariable("HEXBRIDGE_TEST_VARIABLE"));
}

// Qualcomm's libraries may read ADSP_LIBRARY_PATH through getenv.
TEST(System, TheCRuntimeSeesAVariableThatWeSet) {
  SetVariable("HEXBRIDGE_TEST_VARIABLE", "a;b");
  EXPECT_STREQ(std::getenv("HEXBRIDGE_TEST_VARIABLE"), "a;b");
}

TEST(System, StandardOutputComesBackEvenAfterAnException) {
  testing::internal::CaptureStdout();
  std::fputs("before ", stdout);
  const auto print_and_throw = [] {
    std::fputs("during ", stdout);
    Fail("thrown");
  };
  const auto result = FailsWith([&] { WithoutStandardOutput(print_and_throw); }, "thrown");
  std::fputs("after", stdout);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "before after");
  EXPECT_TRUE(result);
}

TEST(System, PagesAreAlignedForVectors) {
  for (const size_t size : {size_t{1}, size_t{5000}, kHugePage + 1}) {
    const auto pages = AllocatePages(size);
    pages.get()[size - 1] = std::byte{1};
    EXPECT_EQ(reinterpret_cast<uintptr_t>(pages.get()) % 64, 0) << size;
  }
}

}  // namespace
}  // namespace hb
