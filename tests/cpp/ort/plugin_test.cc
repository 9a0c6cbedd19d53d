#include <thread>

#include "base/files.h"
#include "base/library.h"
#include "base/scratch.h"
#include "base/system.h"
#include "ort/host.h"

namespace hb {
namespace {

class Plugin : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (options["backend_type"] == "htp" && !HasHtp()) GTEST_SKIP() << "onnxruntime-qnn is not installed";
  }

  Settings options = {{"backend_type", GetParam()}};
};

// Calls body(0) to body(7) at once, each on a thread of its own.
void OnEightThreads(const std::function<void(int)>& body) {
  std::vector<std::thread> threads(8);
  for (int i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([&, i] { EXPECT_NO_THROW(body(i)); });
  }
  for (std::thread& thread : threads) thread.join();
}

// This test comes first, so that the threads also race to register the plugin and to load the backend.
TEST_P(Plugin, MakesAndRunsSessionsFromEightThreads) {
  const ScratchFolder cache;
  options["cache_dir"] = TextOf(cache.path);
  OnEightThreads([&](int thread) {
    for (int round = 0; round < 3; ++round) {
      const int64_t batch = 1 + thread % 2;
      Ort::Session session = OpenNetwork(OnPlugin(options), batch);
      for (int run = 0; run < 3; ++run) EXPECT_TRUE(IsRight(Classify(session, batch), options));
    }
  });
}

TEST_P(Plugin, RunsOneSessionFromEightThreadsAtChangingShapes) {
  Ort::Session session = OpenNetwork(OnPlugin(options), -1);
  OnEightThreads([&](int thread) {
    for (int run = 0; run < 6; ++run) {
      const int64_t batch = 1 + (thread + run) % 3;
      const std::vector<float> scores = Classify(session, batch);
      EXPECT_EQ(scores.size(), batch * 10);
      EXPECT_TRUE(IsRight(scores, options));
    }
  });
}

TEST_P(Plugin, WritesAProfileToAnyPath) {
  const ScratchFolder folder;
  const Path profile = folder.path / PathOf("профиль.csv");
  options.insert({{"profiling_level", "basic"}, {"profiling_file_path", TextOf(profile)}});
  Ort::Session session = OpenNetwork(OnPlugin(options));
  EXPECT_TRUE(IsRight(Classify(session), options));
  EXPECT_NE(ReadFile(profile).view().find("QNN (execute) time"), std::string_view::npos);
}

TEST_P(Plugin, SavesAContextModelToAnyPathAndLoadsIt) {
  const ScratchFolder folder;
  const Path saved = folder.path / PathOf("модель_ctx.onnx");
  Ort::SessionOptions saving = OnPlugin(options);
  saving.AddConfigEntry("ep.context_enable", "1").AddConfigEntry("ep.context_embed_mode", "0");
  saving.AddConfigEntry("ep.context_file_path", TextOf(saved).c_str());
  OpenNetwork(saving);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path), {}), 2);
  Ort::Session session(Environment(), saved.c_str(), OnPlugin(options));
  EXPECT_TRUE(IsRight(Classify(session), options));
}

INSTANTIATE_TEST_SUITE_P(, Plugin, testing::Values("cpu", "htp"), [](const auto& row) { return row.param; });

TEST(PluginErrors, ReachTheApplicationWithTheirCause) {
  const ScratchFolder folder;
  const std::string absent = TextOf(folder.path / "QnnHtp.dll");
  EXPECT_TRUE(FailsWith([] { OpenNetwork(OnPlugin({{"backend_type", "dsp"}})); }, "backend_type"));
  EXPECT_TRUE(FailsWith([&] { OpenNetwork(OnPlugin({{"backend_path", absent}})); }, absent));
}

#ifdef __linux__
// A process looks for the driver's library once, so this needs a new one.
TEST(PluginDeathTest, OffersSharedMemoryUnderTheNameQnnHtpShared) {
  const Path driver = OwnFolder() / "fastrpc";
  if (!std::filesystem::exists(driver / "libcdsprpc.so")) GTEST_SKIP() << "the stand-in for the driver is not built";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto allocate = [&] {
    SetVariable("LD_LIBRARY_PATH", TextOf(driver));
    const Ort::Session session = OpenNetwork(OnPlugin({{"backend_type", "cpu"}}));
    Ort::Allocator allocator(session, Ort::MemoryInfo("QnnHtpShared", OrtDeviceAllocator, 0, OrtMemTypeDefault));
    // The stand-in throws unless the memory is its own.
    Library(driver / "libcdsprpc.so").Find<int (*)(void*)>("rpcmem_to_fd")(allocator.Alloc(64));
    std::_Exit(0);
  };
  EXPECT_EXIT(allocate(), testing::ExitedWithCode(0), "");
}
#endif

TEST(PluginRegistration, CanBeUndoneAndRepeated) {
  const Settings options = {{"backend_type", "cpu"}};
  for (int round = 0; round < 2; ++round) {
    {
      Ort::Session session = OpenNetwork(OnPlugin(options));
      EXPECT_TRUE(IsRight(Classify(session), options));
    }
    Environment().UnregisterExecutionProviderLibrary("Hexbridge");
  }
}

}  // namespace
}  // namespace hb
