#include "base/files.h"

#include <algorithm>
#include <thread>

#include "base/scratch.h"
#include "base/system.h"

namespace hb {
namespace {

using namespace std::string_view_literals;

TEST(Files, AnAtomicWriteReplacesTheFileAndLeavesNothingElse) {
  const ScratchFolder folder;
  const Path file = folder.path / PathOf("данные");
  constexpr std::string_view kBinary = "a\n\r\n\x1a\0b"sv;
  WriteFileAtomically(file, "the older and longer content");
  WriteFileAtomically(file, kBinary);
  EXPECT_EQ(ReadFile(file).view(), kBinary);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path), {}), 1);
}

TEST(Files, ErrorsNameThePath) {
  const ScratchFolder folder;
  const Path file = folder.path / "absent" / "file";
  EXPECT_TRUE(FailsWith([&] { ReadFile(file); }, TextOf(file)));
  EXPECT_TRUE(FailsWith([&] { WriteFileAtomically(file, "x"); }, TextOf(file)));
  EXPECT_TRUE(FailsWith([&] { AppendToFile(file, "", "x"); }, TextOf(file)));
  WriteFileAtomically(folder.path / "absent", "a file where a folder is wanted");
  EXPECT_TRUE(FailsWith([&] { MakePrivateFolder(file); }, TextOf(file)));
}

TEST(Files, AppendsFromManyThreadsStayWholeUnderOneHeader) {
  const ScratchFolder folder;
  const Path file = folder.path / "rows.csv";
  constexpr int kThreads = 4, kRows = 25, kWidth = 20'000;
  std::vector<std::thread> threads;
  for (char letter = 'a'; letter < 'a' + kThreads; ++letter) {
    threads.emplace_back([&, letter] {
      for (int row = 0; row < kRows; ++row) AppendToFile(file, "header\n", std::string(kWidth, letter) + "\n");
    });
  }
  for (std::thread& thread : threads) thread.join();
  const std::vector<std::string> lines = Split(ReadFile(file).view(), '\n');
  ASSERT_EQ(lines.size(), 1 + kThreads * kRows);
  EXPECT_EQ(lines[0], "header");
  for (size_t i = 1; i < lines.size(); ++i)
    EXPECT_EQ(std::count(lines[i].begin(), lines[i].end(), lines[i][0]), kWidth);
}

TEST(Files, TheCacheIsInTheUsersOwnFolder) {
  const ScratchFolder folder;
  for (const char* variable : {"LOCALAPPDATA", "XDG_CACHE_HOME"}) SetVariable(variable, TextOf(folder.path / "user"));
  const Path cache = DefaultCacheFolder();
  ASSERT_TRUE(TextOf(cache).starts_with(TextOf(folder.path / "user" / "hexbridge"))) << TextOf(cache);
  MakePrivateFolder(cache);
  MakePrivateFolder(cache / "");
  EXPECT_TRUE(std::filesystem::is_directory(cache));
#ifndef _WIN32
  EXPECT_EQ(std::filesystem::status(cache).permissions(), std::filesystem::perms::owner_all);
#endif
}

}  // namespace
}  // namespace hb
