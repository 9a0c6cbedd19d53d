// The change from the CPU to the backend, with functions in the place of both.
#include "tiers/tiered_graph.h"

#include <gtest/gtest.h>

#include <future>

#include "base/cancel.h"

namespace hb {
namespace {

// A graph whose one output says who ran it. Its compile ends when `finish` is set, or when it is cancelled.
struct Tiers {
  Tiers(int runs_before_compiling, Background& background, bool succeeds = true) {
    const auto compile = [this, succeeds](std::span<const InputTensor> sample) -> RunFunction {
      started.set_value(*static_cast<const int32_t*>(sample[0].data));
      while (!finish) ThrowIfCancelled();
      return succeeds ? Answering('N') : nullptr;
    };
    graph.emplace(Answering('C'), compile, runs_before_compiling, background);
  }

  static RunFunction Answering(char who) {
    return [who](const RunArgs& args) { *static_cast<char*>(args.output(0, {DType::kInt8, {}})) = who; };
  }

  char Run(int32_t input) {
    HeldOutputs outputs;
    const InputTensor tensor{DType::kInt32, {}, &input};
    graph->Run(RunArgsInto({&tensor, 1}, outputs, nullptr));
    return static_cast<char>(outputs[0].bytes[0]);
  }

  std::promise<int32_t> started;  // with the input that the compile was given
  std::atomic<bool> finish = false;
  std::optional<TieredGraph> graph;
};

void AwaitJobs(Background& background) {
  std::promise<void> reached;
  const auto job = std::make_shared<BackgroundJob>();
  job->work = [&] { reached.set_value(); };
  background.Submit(job);
  reached.get_future().wait();
}

TEST(Tiers, TheCpuAnswersUntilTheCompileEnds) {
  for (const bool succeeds : {true, false}) {
    Background background;
    Tiers tiers(2, background, succeeds);
    EXPECT_EQ(tiers.Run(1), 'C');
    EXPECT_EQ(tiers.Run(2), 'C');
    EXPECT_EQ(tiers.started.get_future().get(), 2);
    EXPECT_EQ(tiers.Run(3), 'C');
    tiers.finish = true;
    AwaitJobs(background);
    EXPECT_EQ(tiers.Run(4), succeeds ? 'N' : 'C');
  }
}

TEST(Tiers, DroppingAGraphLetsTheNextCompileStartEvenInAnotherSession) {
  Background one, other;
  Tiers first(1, one), second(1, other);
  first.Run(1);
  first.started.get_future().wait();
  second.Run(2);
  std::future<int32_t> started = second.started.get_future();
  EXPECT_EQ(started.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
  first.graph.reset();
  EXPECT_EQ(started.get(), 2);
  one.Stop();
  other.Stop();
  EXPECT_EQ(second.Run(3), 'C');
}

}  // namespace
}  // namespace hb
