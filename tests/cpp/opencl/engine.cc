// Devices, their limits, precision, threads and the cache of programs.
#include <thread>

#include "backends/opencl/device.h"
#include "base/error.h"
#include "base/files.h"
#include "opencl/trial.h"

namespace hb::opencl {
namespace {

using enum DType;

TEST(OpenCl, AnUnknownDeviceIsAnErrorThatListsTheKnown) {
  const std::vector<DeviceInfo> devices = ListDevices();
  try {
    backend::MakeEngine({static_cast<int32_t>(devices.size()), 0, nullptr});
    ADD_FAILURE();
  } catch (const InvalidArgument& error) {
    EXPECT_NE(std::string(error.what()).find("0: " + devices[0].name), std::string::npos) << error.what();
  }
  EXPECT_EQ(backend::kIdentity.describe_devices(), ToString(devices));
}

TEST(OpenCl, TensorsAreSpreadOverBuffersThatTheDeviceTakes) {
  DeviceInfo device = TestDevice(Style::kNative);
  device.max_allocation = 1000;
  device.pools_tensors = true;
  const auto engine = MakeEngineOn(device, {-1, 0, nullptr});
  ClTrial t(1);
  Values sums{t.Input({200}), t.Input({200})};
  for (int i = 0; i < 5; ++i) sums.push_back(sums[i] + sums[i + 1]);
  t.Check(*engine, sums);
  EXPECT_THROW(t.Compile(*engine, {sums[0] + t.Input({2, 200})}), Unsupported);
}

TEST(OpenCl, Fp16NarrowsMatMulOperandsButNotMasks) {
  const auto half = MakeEngineOn(TestDevice(Style::kGpu), {-1, 1, nullptr});
  ClTrial t(1);
  Value x = t.Input({9, 40});
  Value y =
      MatMul(x + t.Input({40}), t.Weight({40, 33})) + t.Given({kFloat32, {9, 1}}, {0, 0, 0, 0, 0, 0, 0, 0, -1e30});
  t.Check(*half, {y}, 3e-2);

  // 2049 is the first integer that fp16 cannot hold.
  ClTrial exact(1);
  Value ones = Full(exact.graph, {kFloat32, {1, 8}}, 1);
  Value product = MatMul(exact.Given({kFloat32, {2, 1}}, {2048, 0}) + exact.Given({kFloat32, {2, 1}}, {1, 1}), ones);
  Value masked = product + exact.Given({kFloat32, {2, 1}}, {0, 0});
  EXPECT_EQ(exact.Run(*exact.Compile(*half, {masked}))[0].as<float>()[0], 2048);
}

TEST(OpenCl, ThreadsShareAnEngineAndAPlan) {
  ClTrial shared(0);
  const auto plan = shared.Compile(TestEngine(Style::kNative), {shared.Input({40, 9}) + shared.Input({9})});
  const std::vector<Blob> expected = shared.Run(*plan);
  std::vector<std::thread> threads;
  for (int i = 1; i <= 4; ++i) {
    threads.emplace_back([&, i] {
      for (int round = 1; round <= 10; ++round) {
        ClTrial own(i);
        own.Check(TestEngine(Style::kNative), {own.Input({i * round, 50}) + own.Input({50})});
        EXPECT_EQ(shared.Run(*plan)[0].view(), expected[0].view());
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(OpenCl, ProgramsAreCachedByDriverAndRebuiltWhenDamaged) {
  const Path folder = Path(testing::TempDir()) / fmt::format("hexbridge-kernels-{}", std::random_device()());
  DeviceInfo info = TestDevice(Style::kNative);
  const ProgramSource source{"map", 1, 1,
                             "#define FINISH(head, row, column, n)\n"
                             "#define KERNEL kernel void hexbridge_map(int columns, int items)\n"};
  const auto build = [&] {
    ClDevice(info).ProgramFor(source, folder);
    return std::vector<Path>(std::filesystem::directory_iterator(folder), {});
  };
  const Path file = build().at(0);
  const auto long_ago = std::filesystem::last_write_time(file) - std::chrono::hours(1);
  std::filesystem::last_write_time(file, long_ago);
  const auto old_time = std::filesystem::last_write_time(file);
  build();
  EXPECT_EQ(std::filesystem::last_write_time(file), old_time);

  WriteFileAtomically(file, ReadFile(file).view().substr(0, 100));
  build();
  EXPECT_GT(std::filesystem::file_size(file), 100);

  info.driver += " and newer";
  EXPECT_EQ(build().size(), 2);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace hb::opencl
