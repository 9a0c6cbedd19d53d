#include "qnn/client/locate.h"

#include <gtest/gtest.h>

#include "base/scratch.h"

namespace hb::qnn {
namespace {

TEST(Locate, TakesTheSetOfLibrariesThatSuitsThePc) {
  const ScratchFolder scratch;
  const Path& package = scratch.path;
  EXPECT_EQ(LibrariesOfWheel(package, false), package);
  std::filesystem::create_directories(package / "libs" / "amd64");
  std::filesystem::create_directories(package / "libs" / "arm64ec");
  EXPECT_EQ(LibrariesOfWheel(package, false), package / "libs" / "amd64");
  EXPECT_EQ(LibrariesOfWheel(package, true), package / "libs" / "arm64ec");
}

}  // namespace
}  // namespace hb::qnn
