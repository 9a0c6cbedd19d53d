// What a plan promises besides its results.
#include "backends/cpu/plan/plan.h"

#include <cstring>
#include <thread>

#include "backends/common/memory_plan.h"
#include "backends/cpu/plan/weight_store.h"
#include "base/error.h"
#include "base/system.h"
#include "cpu/trial.h"

namespace {
thread_local int64_t allocations = 0;
}

// A sanitizer has its own allocator, and then nothing is counted.
#ifndef HEXBRIDGE_SANITIZED
[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(std::max<size_t>(size, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

namespace hb::cpu {
namespace {

using enum AttrKey;
using Weights = std::function<Value(const Shape&)>;

// A small network that has most kinds of step.
Value Network(Trial& t, int64_t side, const Weights& weights) {
  const auto conv = [&](Value x, const Shape& filter, int64_t groups) {
    return Relu(
        Make(Op::kConv, {x, weights(filter), weights({filter[3]})},
             {{kStride, Ints{1, 1}}, {kPadAmount, Ints(4, filter[0] / 2)}, {kDilation, Ints{1, 1}}, {kGroup, groups}}));
  };
  Value x = Transpose(t.Input(Shape{1, 3, side, side}), kToChannelsLast);
  x = conv(conv(conv(x, {3, 3, 3, 48}, 1), {3, 3, 48, 64}, 1), {3, 3, 1, 64}, 64);
  x = Reshape(x, {side * side, 64}) + Gather(weights({9, 64}), t.InputOf({DType::kInt64, {1}}, {4}), 0);
  x = Make(Op::kLayerNorm, {x, weights({64}), weights({64})}, {{kAxes, Ints{1}}, {kEpsilon, 1e-5}});
  x = MatMul(Softmax(MatMul(x, x, false, true), -1), Gelu(MatMul(x, weights({64, 64}))));
  return Softmax(Reduce(Op::kReduceMean, x, {0}), -1);
}

class Plans : public testing::Test {
 protected:
  Plans() {
    trial.graph.outputs = {Network(trial, 14, [&](const Shape& shape) { return trial.Weights(shape, 0.2); })};
    plan = engine->Compile(*Clone(trial.graph));
  }

  std::unique_ptr<backend::Engine> engine = MakeEngine(MachineFor(ChosenIsa()));
  Trial trial{0};
  std::unique_ptr<backend::Plan> plan;
};

const abi::ThreadPool kSerialPool{nullptr,
                                  [](void*, void (*task)(void*, size_t), size_t count, void* argument) {
                                    for (size_t i = count; i-- > 0;) task(argument, i);
                                  },
                                  4};

TEST_F(Plans, AllocateNothingAfterTheFirstRunAndNeedNoConcurrency) {
  const Blob expected = RunPlan(*plan, trial)[0];
  std::string result(expected.size, 0);
  const void* inputs[] = {trial.inputs[0].data(), trial.inputs[1].data()};
  void* outputs[] = {result.data()};
  plan->Run({inputs, outputs, &kSerialPool, nullptr});
  const int64_t before = allocations;
  plan->Run({inputs, outputs, &kSerialPool, nullptr});
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(result, expected.view());
  if (before == 0) GTEST_SKIP() << "allocations are not counted in this build";
}

TEST_F(Plans, GiveTheSameBitsOnAnyThreadsAtOnce) {
  const Blob expected = RunPlan(*plan, trial)[0];
  std::vector<std::thread> callers;
  for (uint32_t threads : {1, 2, 3, 7}) {
    callers.emplace_back([&, threads] {
      for (int i = 0; i < 5; ++i) EXPECT_EQ(RunPlan(*plan, trial, threads)[0].view(), expected.view());
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST_F(Plans, ReadEachWeightOnceForAllShapes) {
  int reads = 0;
  std::vector<ConstantPtr> constants;
  for (int64_t side : {14, 1, 5, 30}) {
    Trial t(1);
    size_t index = 0;
    t.graph.outputs = {Network(t, side, [&](const Shape& shape) {
      const Value made = t.Weights(shape);
      const auto read = [&reads, bytes = made->constant](const auto&) {
        ++reads;
        return bytes->Read();
      };
      if (index == constants.size())
        constants.push_back(Constant::Lazy(Constant::FreshKey(), made.type().bytes(), read));
      return t.graph.Const(made.type(), constants[index++]);
    })};
    plan = engine->Compile(t.graph);
    EXPECT_EQ(reads, constants.size()) << side;
  }
}

TEST_F(Plans, LabelStepsWithTheirNodes) {
  Trial t(0);
  t.graph.origin_names = std::make_shared<std::vector<std::string>>(std::vector<std::string>{"a", "b", "c", "d"});
  Value x = t.Input(Shape{12});
  const std::function<Value()> nodes[] = {[&] {
                                            return Reshape(x, {3, 4});
                                          },
                                          [&] {
                                            return MatMul(x, t.Weights(Shape{4, 5}));
                                          },
                                          [&] { return Relu(x); }, [&] { return Softmax(x, 1); }};
  for (int i = 0; i < 4; ++i) {
    t.graph.current_origins = {i};
    x = nodes[i]();
  }
  t.graph.outputs = {x};
  std::vector<backend::StepTime> times;
  RunPlan(*engine->Compile(t.graph), t, 1, &times);
  ASSERT_EQ(times.size(), 2);
  EXPECT_EQ(times[0].label, "matmul\na\nb\nc");
  EXPECT_EQ(times[1].label, "softmax\nd");
}

TEST_F(Plans, OfFiftyThousandNodesReuseTheirMemory) {
  Trial t(0);
  Value x = t.Input(Shape{4, 4});
  const Value weights = t.Weights(Shape{4, 4});
  for (int i = 0; i < 10000; ++i) x = Softmax(Tanh(MatMul(Transpose(x, {1, 0}), weights)) + x, 1);
  t.graph.outputs = {x};
  plan = engine->Compile(*Clone(t.graph));
  EXPECT_LE(static_cast<const CpuPlan&>(*plan).arena_bytes, 256);
  EXPECT_NEAR(RunPlan(*plan, t)[0].as<float>()[5], ReferenceOutputs(t)[0].as<float>()[5], 1e-5);
}

TEST(MemoryPlan, LiveBuffersNeverOverlap) {
  for (int seed = 0; seed < 100; ++seed) {
    Trial t(seed);
    std::vector<backend::Lifetime> buffers;
    for (int i = 0; i < 60; ++i) {
      const int first = t.Between(0, 30), old = t.Between(-1, i - 1);
      const bool replaces = old >= 0 && buffers[old].first < first;
      buffers.push_back({static_cast<size_t>(t.Between(1, 900)), first, first + static_cast<int>(t.Between(0, 6)),
                         replaces ? old : -1});
    }
    const auto [offsets, bytes] = backend::PlanMemory(buffers, 64);
    for (int i = 0; i < 60; ++i) {
      ASSERT_TRUE(offsets[i] % 64 == 0 && offsets[i] + buffers[i].bytes <= bytes);
      for (int j = 0; j < i; ++j) {
        const backend::Lifetime &a = buffers[i], &b = buffers[j];
        if (a.last < b.first || b.last < a.first || (a.may_replace == j && b.last == a.first)) continue;
        ASSERT_TRUE(offsets[i] + a.bytes <= offsets[j] || offsets[j] + b.bytes <= offsets[i]) << seed;
      }
    }
  }
}

TEST(Machine, TheEnvironmentCapsTheInstructionSet) {
  const std::string before = GetVariable("HEXBRIDGE_CPU_ISA").value_or("");
  for (Isa isa : RunnableIsas()) {
    SetVariable("HEXBRIDGE_CPU_ISA", std::string(NameOf(isa)));
    EXPECT_EQ(ChosenIsa(), isa);
  }
  SetVariable("HEXBRIDGE_CPU_ISA", " Portable ");
  EXPECT_EQ(ChosenIsa(), Isa::kPortable);
  SetVariable("HEXBRIDGE_CPU_ISA", "sse9");
  EXPECT_THROW(ChosenIsa(), InvalidArgument);
  SetVariable("HEXBRIDGE_CPU_ISA", before);
}

TEST(Machine, HasTheInstructionSetsOfTheEmulatedProcessor) {
  const auto expected = GetVariable("HEXBRIDGE_EXPECTED_ISAS");
  if (!expected) GTEST_SKIP() << "for .ci/kernels-emulated";
  std::string found;
  for (Isa isa : RunnableIsas()) found.append(found.empty() ? "" : " ").append(NameOf(isa));
  EXPECT_EQ(found, *expected);
}

// Pages are touched ahead of their use, by writing to them. That must spare the weights that are there already.
TEST(WeightStore, LeavesEarlierWeightsAlone) {
  WeightStore store;
  std::vector<std::pair<std::shared_ptr<std::byte>, size_t>> weights;
  for (int round = 0; round < 3; ++round) {
    for (const size_t bytes : {100, 5'000'000, 70'000, 2'400'000, 15'000'000, 17'000'000, 600'000, 9'000'001}) {
      std::fill_n(weights.emplace_back(store.AllocatePacked(bytes), bytes).first.get(), bytes, std::byte{1});
    }
  }
  for (const auto& [memory, bytes] : weights) EXPECT_EQ(std::memchr(memory.get(), 0, bytes), nullptr) << bytes;
}

}  // namespace
}  // namespace hb::cpu
