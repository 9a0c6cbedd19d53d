#include "base/library.h"

#include "base/files.h"
#include "base/scratch.h"
#include "base/system.h"

namespace hb {
namespace {

Path CopyFixture(std::string_view stem, const Path& folder) {
  Path copy = folder / LibraryFileName(stem);
  std::filesystem::copy_file(OwnFolder() / "fixtures" / copy.filename(), copy);
  return copy;
}

// Both cases are in one test, because a dependency that has once been loaded is never missing again.
TEST(Library, NamesAMissingDependencyAndFindsItBesideItself) {
  const ScratchFolder folder;
  const Path plugin = CopyFixture("plugin", folder.path);
  EXPECT_TRUE(FailsWith([&] { return Library(plugin); }, LibraryFileName("dependency")));

  CopyFixture("dependency", folder.path);
  const Library library(Path(std::filesystem::proximate(plugin).generic_u8string()));
  const auto times_six = library.Find<int (*)(int)>("TimesSix");
  ASSERT_TRUE(times_six);
  EXPECT_EQ(times_six(7), 42);
  EXPECT_FALSE(library.Find<void*>("TimesSeven"));
  EXPECT_TRUE(std::filesystem::equivalent(FileHolding(reinterpret_cast<const void*>(times_six)), plugin));
}

TEST(Library, ErrorsNameTheFile) {
  const ScratchFolder folder;
  const Path text = folder.path / LibraryFileName("text");
  WriteFileAtomically(text, "not a library");
  for (const Path& path : {text, folder.path / LibraryFileName("absent"), Path(LibraryFileName("absent"))}) {
    EXPECT_TRUE(FailsWith([&] { return Library(path); }, TextOf(path)));
  }
}

TEST(Library, AProgramKnowsItsOwnFile) {
  EXPECT_EQ(FileHolding(reinterpret_cast<const void*>(&CopyFixture)).stem(), "base_tests");
  EXPECT_TRUE(OwnFolder().is_absolute());
}

TEST(Library, TheSearchPathIsSplitAsTheSystemDoes) {
#ifdef _WIN32
  const char *variable = "PATH", *value = R"(C:\é;;"D:\two words")";
  const std::vector<Path> expected = {L"C:\\é", L"D:\\two words"};
#else
  const char *variable = "LD_LIBRARY_PATH", *value = "/é::/two words";
  const std::vector<Path> expected = {"/é", "/two words"};
#endif
  const std::string before = GetVariable(variable).value_or("");
  SetVariable(variable, value);
  EXPECT_TRUE(LibrarySearchPath() == expected);
  SetVariable(variable, before);
}

}  // namespace
}  // namespace hb
