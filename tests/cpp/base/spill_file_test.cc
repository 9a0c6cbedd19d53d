#include "base/spill_file.h"

#include <gtest/gtest.h>

namespace hb {
namespace {

TEST(TemporaryFile, KeepsBytesAsTheyAreAndTakesOffsetsPastFourGigabytes) {
  const auto file = TemporaryFile::Open();
  ASSERT_TRUE(file);
  ASSERT_EQ(file->WriteSome(0, "\n\x1a.", 3), 3);
  char letter = 0;
  EXPECT_EQ(file->ReadSome(2, &letter, 1), 1);
  EXPECT_EQ(letter, '.');
  EXPECT_EQ(file->ReadSome(uint64_t{1} << 32, &letter, 1), 0);
}

TEST(SpillFile, BytesComeBackInAnyOrder) {
  SpillFile file;
  const std::string pieces[] = {"small", std::string(5 << 20, '\n'), std::string(6 << 20, 'x')};
  const std::function<Blob()> readers[] = {file.Store(pieces[0]), file.Store(pieces[1]), file.Store(pieces[2])};
  for (const int i : {2, 0, 1, 2}) EXPECT_TRUE(readers[i]().view() == pieces[i]) << i;
}

}  // namespace
}  // namespace hb
