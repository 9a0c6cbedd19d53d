#include "base/process.h"

#include <thread>

#include "base/library.h"
#include "base/scratch.h"

namespace hb {
namespace {

using namespace std::chrono_literals;

// A deadline that is long enough for an emulator on a busy machine. No passing test waits for it.
Clock::time_point Eventually() { return DeadlineAfter(60); }

std::string Reply(Child& child) {
  const std::optional<Blob> message = child.Receive(Eventually());
  return message ? std::string(message->view()) : "(none)";
}

std::unique_ptr<Child> Start() {
  std::unique_ptr<Child> child = StartChild(OwnFolder() / "fixtures" / ProgramFileName("child"), "é模型");
  EXPECT_EQ(Reply(*child), "é模型");
  return child;
}

// Waits for the file to be growing, or to have stopped, which shows whether its writer lives. False if that never
// happens.
bool SettlesAs(bool growing, const Path& file) {
  std::error_code not_there_yet;
  for (const Clock::time_point end = DeadlineAfter(30); Clock::now() < end;) {
    const auto size = std::filesystem::file_size(file, not_there_yet);
    std::this_thread::sleep_for(growing ? 20ms : 500ms);
    if ((std::filesystem::file_size(file, not_there_yet) != size) == growing) return true;
  }
  return false;
}

TEST(Child, EchoesMessagesOfAnySizeWhateverItPrints) {
  const auto child = Start();
  std::string large(8'000'001, '\0');
  for (size_t i = 0; i < large.size(); i += 997) large[i] = static_cast<char>(i);
  for (const std::string& message : {std::string("print"), std::string(), large}) {
    ASSERT_TRUE(child->Send(message, Eventually()));
    EXPECT_TRUE(Reply(*child) == message);
  }
  EXPECT_TRUE(child->IsUsable());
}

TEST(Child, ThatIsBusyMissesTheDeadlineBothWays) {
  const ScratchFolder folder;
  const auto child = Start();
  child->Send("beat " + TextOf(folder.path / "pulse"), Eventually());
  const Clock::time_point deadline = DeadlineAfter(0.05);
  EXPECT_FALSE(child->Receive(deadline));
  EXPECT_GE(Clock::now(), deadline);
  EXPECT_FALSE(child->Send(std::string(64 << 20, 'x'), DeadlineAfter(0.05)));
  EXPECT_TRUE(child->IsUsable());
  child->Stop();
  EXPECT_FALSE(child->IsUsable());
}

TEST(Child, ThatEndsIsNoticedAndDescribed) {
#ifdef _WIN32
  constexpr std::string_view kAborted = "exit code 3";
#else
  constexpr std::string_view kAborted = "signal 6";
#endif
  for (const auto& [order, ending] : {std::pair("abort", kAborted), {"exit", "exit code 7"}}) {
    const auto child = Start();
    child->Send(order, Eventually());
    const Clock::time_point deadline = Eventually();
    EXPECT_FALSE(child->Receive(deadline));
    EXPECT_LT(Clock::now(), deadline);
    EXPECT_FALSE(child->Send("anyone there?", deadline));
    EXPECT_EQ(child->Stop().substr(0, ending.size()), ending);
  }
}

TEST(Child, ThatIsMissingIsAnErrorOrNeverAnswers) {
  const ScratchFolder folder;
  const Path program = folder.path / ProgramFileName("absent");
  try {
    // POSIX lets posix_spawn report this as an exit, which it does under qemu-user.
    const auto child = StartChild(program, "");
    EXPECT_EQ(Reply(*child), "(none)");
    EXPECT_EQ(child->Stop(), "exit code 127");
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(TextOf(program)), std::string_view::npos) << error.what();
  }
}

TEST(Child, DiesWithAParentThatIsKilled) {
  const ScratchFolder folder;
  const Path pulse = folder.path / "pulse";
  auto child = Start();
  child->Send("pass beat " + TextOf(pulse), Eventually());
  ASSERT_TRUE(SettlesAs(true, pulse));
  child.reset();
  EXPECT_TRUE(SettlesAs(false, pulse));
}

}  // namespace
}  // namespace hb
