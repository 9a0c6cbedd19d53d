#include "base/spill_file.h"

#include <gtest/gtest.h>

#include <random>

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

// Large pieces are mapped and small ones are read, wherever the piece before them ended.
TEST(SpillFile, PiecesOfAnySizeOutliveTheFile) {
  std::mt19937 random(0);
  std::vector<std::pair<std::string, Blob>> pieces;
  {
    SpillFile file;
    for (int i = 0; i < 40; ++i) {
      std::string bytes(1 + random() % (i % 2 ? 1 << 20 : 1 << 12), 0);
      for (size_t at = 0; at < bytes.size(); at += 61) bytes[at] = static_cast<char>(random());
      pieces.emplace_back(bytes, file.Store(bytes)());
    }
  }
  for (const auto& [bytes, blob] : pieces) EXPECT_TRUE(blob.view() == bytes) << bytes.size();
}

}  // namespace
}  // namespace hb
