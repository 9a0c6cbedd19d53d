// AMX, on the processor if it has it and otherwise on the emulator. The tests of quantized layers run on it too.
#include "cpu/amx_emulator.h"
#include "cpu/quantized.h"
#include "ir/rewrite.h"

namespace hb::cpu {
namespace {

using quantized::AmxKernels;

class Amx : public testing::Test {
 protected:
  void SetUp() override {
    if (RunnableIsas().back() != Isa::kAmx && !EmulateAmx()) GTEST_SKIP() << "AMX can neither run nor be emulated";
    kernels = MachineFor(Isa::kAmx).amx;
  }

  // The thread's configuration of the tiles.
  std::string Configuration() const {
    AmxKernels::Configuration configuration;
    kernels->borrow(configuration);
    kernels->give_back(configuration);
    return {reinterpret_cast<const char*>(&configuration), sizeof(configuration)};
  }

  const AmxKernels* kernels = nullptr;
};

// This needs no AVX-512, so it runs on any x86-64 processor. Each buffer is as small as the kernel's contract allows,
// so a sanitizer sees an emulated access beyond it.
TEST_F(Amx, MultipliesExactlyAtEveryEdge) {
  Trial t(0);
  for (int round = 0; round < 100; ++round) {
    const int64_t rows = t.Between(1, 50), columns = t.Between(1, 64), depth = 4 * t.Between(1, 50);
    const int64_t stride = RoundUp(depth, AmxKernels::kDepth), width = RoundUp(columns, 16);
    const int64_t held = RoundUp(rows, AmxKernels::kRows);
    std::vector<uint8_t> a(held * stride);
    std::vector<int8_t> b(depth * width + AmxKernels::kReach);
    for (int64_t i = 0; i < held * depth; ++i) a[i / depth * stride + i % depth] = t.Between(0, 255);
    for (int8_t& weight : b) weight = static_cast<int8_t>(t.Between(-128, 127));
    std::vector<int32_t> sums(held * quantized::kWidestStrip, -1);
    AmxKernels::Configuration previous;
    kernels->borrow(previous);
    kernels->multiply({.a = reinterpret_cast<const std::byte*>(a.data()),
                       .row_count = rows,
                       .depth = depth,
                       .b = b.data(),
                       .columns = columns,
                       .sums = sums.data()},
                      stride);
    kernels->give_back(previous);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        int32_t sum = 0;
        for (int64_t k = 0; k < depth; ++k) sum += a[i * stride + k] * b[(k / 4 * width + j) * 4 + k % 4];
        ASSERT_EQ(sums[i * quantized::kWidestStrip + j], sum) << rows << " x " << depth << " x " << columns;
      }
    }
  }
}

class AmxGraphs : public Amx {
 protected:
  void SetUp() override {
    if (TestedIsas(true).back() != Isa::kAmx) GTEST_SKIP() << "a graph needs AVX-512 and VNNI, and AMX or its emulator";
    Amx::SetUp();
  }

  // Runs a MatMul on this thread, and expects the bytes that VNNI gives. Returns how many products were emulated.
  static int64_t RunMatMul(int64_t rows, int64_t depth) {
    Trial t(0);
    t.graph.outputs = {
        Calibrated(t, DType::kUInt8, Op::kMatMul,
                   {QuantizedInput(t, DType::kUInt8, {rows, depth}), QuantizedWeights(t, {depth, 80}, 1)})};
    const auto run = [&](Isa isa) { return RunPlan(*MakeEngine(MachineFor(isa))->Compile(*Clone(t.graph)), t)[0]; };
    const int64_t before = EmulatedAmxProducts();
    EXPECT_EQ(run(Isa::kAmx).view(), run(Isa::kAvx512Vnni).view());
    return EmulatedAmxProducts() - before;
  }
};

// Versions of ONNX Runtime configure the tiles once for each thread, and count on their staying so.
TEST_F(AmxGraphs, LeaveTheThreadsConfigurationAsTheyFoundIt) {
  const AmxKernels::Configuration foreign{.palette = 1, .row_bytes = {8, 12}, .rows = {3, 2}}, released{};
  for (const AmxKernels::Configuration* configuration : {&foreign, &released}) {
    kernels->give_back(*configuration);
    RunMatMul(40, 100);
    EXPECT_EQ(Configuration(), std::string(reinterpret_cast<const char*>(configuration), 64));
  }
}

TEST_F(AmxGraphs, UseTilesOnlyWhereTheyPay) {
  if (!EmulateAmx()) GTEST_SKIP() << "only the emulator counts products";
  EXPECT_EQ(RunMatMul(128, 256), 128 / 16 * (256 / 64) * (80 / 16));
  EXPECT_EQ(RunMatMul(3, 256), 0);
  EXPECT_EQ(RunMatMul(128, 24), 0);
}

}  // namespace
}  // namespace hb::cpu
