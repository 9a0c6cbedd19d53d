// Creating, running and destroying a session, again and again, must leave nothing behind.
#include <fstream>

#include "base/scratch.h"
#include "ort/host.h"

namespace hb {
namespace {

struct Footprint {
  int64_t bytes = 0, threads = 0, descriptors = 0;
};

Footprint Measure() {
  const auto entries = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  Footprint now{.threads = entries("/proc/self/task"), .descriptors = entries("/proc/self/fd")};
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmRSS:";) {
  }
  status >> now.bytes;
  now.bytes <<= 10;
  return now;
}

struct Loop {
  const char* name;
  Settings options;
  int warm_up, cycles, limit_mb;
};

void PrintTo(const Loop& loop, std::ostream* out) { *out << loop.name; }

using Lifetime = testing::TestWithParam<Loop>;

TEST_P(Lifetime, LeavesNoMemoryThreadOrDescriptor) {
  Loop loop = GetParam();
  if (!std::filesystem::exists("/proc/self/status")) GTEST_SKIP() << "it measures through /proc";
  if (loop.options["backend_type"] == "htp" && !HasHtp()) GTEST_SKIP() << "onnxruntime-qnn is not installed";
  const ScratchFolder cache;
  loop.options.emplace("cache_dir", TextOf(cache.path));
  Footprint before;
  for (int cycle = 0; cycle < loop.cycles; ++cycle) {
    if (cycle == loop.warm_up) before = Measure();
    Ort::Session session = OpenNetwork(OnPlugin(loop.options));
    ASSERT_TRUE(IsRight(Classify(session), loop.options));
  }
  const Footprint after = Measure();
  fmt::print("{} cycles after the first {}: {} kB more\n", loop.cycles - loop.warm_up, loop.warm_up,
             (after.bytes - before.bytes) / 1024);
  ASSERT_GT(before.bytes, 0);
  EXPECT_LT(after.bytes - before.bytes, loop.limit_mb << 20);
  EXPECT_LE(after.threads, before.threads);
  EXPECT_LE(after.descriptors, before.descriptors);
}

const Settings kCpu = {{"backend_type", "cpu"}}, kHtp = {{"backend_type", "htp"}};
const Settings kHtpCompiledHere = {{"backend_type", "htp"}, {"cache_dir", "off"}, {"compile_in_process", "1"}};

INSTANTIATE_TEST_SUITE_P(Quick, Lifetime, testing::Values(Loop{"cpu", kCpu, 100, 600, 4}, Loop{"htp", kHtp, 20, 80, 4}),
                         testing::PrintToStringParamName());
// To run these: ort_tests --gtest_also_run_disabled_tests --gtest_filter=*Slow*
INSTANTIATE_TEST_SUITE_P(DISABLED_Slow, Lifetime,
                         testing::Values(Loop{"cpu", kCpu, 100, 10'000, 10}, Loop{"htp", kHtp, 100, 1'000, 10},
                                         Loop{"htp_compiled_here", kHtpCompiledHere, 100, 1'000, 10}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace hb
