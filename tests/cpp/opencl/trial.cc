#include "opencl/trial.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "ir/elements.h"

namespace hb::opencl {
namespace {

void Compare(Value expected, const Blob& actual, double tolerance) {
  const DType dtype = expected.dtype();
  const Blob wanted = expected->constant->Read();
  if (dtype == DType::kFloat16) tolerance = std::max(tolerance, 4e-3);
  for (int64_t i = 0; i < expected.count(); ++i) {
    if (!IsFloat(dtype) && !expected.quant()) {
      ASSERT_EQ(LoadElement<int64_t>(dtype, actual.data(), i), LoadElement<int64_t>(dtype, wanted.data(), i))
          << "at " << i;
      continue;
    }
    const auto got = LoadElement<double>(dtype, actual.data(), i), want = LoadElement<double>(dtype, wanted.data(), i);
    if (got == want || (std::isnan(got) && std::isnan(want))) continue;
    ASSERT_TRUE(std::isfinite(want)) << got << " is not " << want << " at " << i;
    ASSERT_NEAR(got, want, expected.quant() ? 1 : tolerance * (1 + std::abs(want))) << "at " << i;
  }
}

}  // namespace

DeviceInfo TestDevice(Style style) {
  DeviceInfo device = ChooseDevice(-1);
  if (style == Style::kGpu) device.tuning = {};
  device.pools_tensors = device.platform != "Oclgrind";
  return device;
}

backend::Engine& TestEngine(Style style) {
  // These engines are never destroyed, because at exit the driver may be gone before them.
  static backend::Engine* const engines[] = {MakeEngineOn(TestDevice(Style::kNative), {-1, 0, nullptr}).release(),
                                             MakeEngineOn(TestDevice(Style::kGpu), {-1, 0, nullptr}).release()};
  return *engines[style == Style::kGpu];
}

Shape ClTrial::PickShape(int rank, int64_t largest) {
  Shape shape(rank);
  for (int64_t& size : shape) size = Pick(1, largest);
  return shape;
}

Ints ClTrial::PickPermutation(int rank) {
  Ints perm = Iota(0, rank);
  std::shuffle(perm.begin(), perm.end(), random_);
  return perm;
}

std::vector<double> ClTrial::Draw(const TensorType& type, double low, double high) {
  std::vector<double> values(type.count());
  low = std::max(low, Lowest(type.dtype));
  high = std::min(high, Highest(type.dtype));
  for (double& value : values) {
    value = IsFloat(type.dtype) ? std::uniform_real_distribution(low, high)(random_) : Pick(low, high);
  }
  return values;
}

Value ClTrial::Input(const TensorType& type, double low, double high) { return Given(type, Draw(type, low, high)); }

Value ClTrial::Given(const TensorType& type, const std::vector<double>& values) {
  inputs_.push_back(Tensor(graph, type, values)->constant->Read());
  return graph.Input(static_cast<int>(inputs_.size()) - 1, type);
}

Value ClTrial::Weight(const TensorType& type, double low, double high) {
  return Tensor(graph, type, Draw(type, low, high));
}

Value ClTrial::Scrambled(const TensorType& type, double low, double high) {
  if (type.rank() == 0) return Input(type, low, high);
  const Ints perm = PickPermutation(type.rank());
  Value x = Input({type.element(), Permute(type.shape, Inverse(perm))}, low, high);
  return Transpose(Slice(x, 0, x.dim(0) - 1, -1, -1), perm);
}

Values ClTrial::Expected(Graph& copy) const {
  Transform(copy, [&](Value node, Values inputs) {
    if (node.is(Op::kInput)) return copy.Const(node.type(), Constant::Of(inputs_[node.attrs().Int(AttrKey::kIndex)]));
    if (node.is_constant()) return node;
    Value folded = Fold(copy.Add(node.op(), std::move(inputs), node.attrs(), node.type()));
    return copy.Const(node.type(), Constant::Of(folded->constant->Read()));
  });
  return copy.outputs;
}

std::unique_ptr<backend::Plan> ClTrial::Compile(backend::Engine& engine, const Values& outputs) {
  graph.outputs = outputs;
  return engine.Compile(*Clone(graph));
}

std::vector<Blob> ClTrial::Run(const backend::Plan& plan, std::vector<backend::StepTime>* times) const {
  std::vector<const void*> inputs;
  inputs.reserve(inputs_.size());
  for (const Blob& input : inputs_) inputs.push_back(input.data());
  std::vector<Blob> results;
  std::vector<void*> outputs;
  for (Value output : graph.outputs) {
    auto bytes = Allocate(output.type().bytes());
    outputs.push_back(std::memset(bytes.get(), 0x55, output.type().bytes()));
    results.push_back({std::move(bytes), output.type().bytes()});
  }
  plan.Run({inputs, outputs, nullptr, times});
  return results;
}

std::vector<std::string> ClTrial::Check(backend::Engine& engine, const Values& outputs, double tolerance) {
  std::vector<backend::StepTime> times;
  const std::vector<Blob> actual = Run(*Compile(engine, outputs), &times);
  const auto copy = Clone(graph);
  const Values expected = Expected(*copy);
  for (size_t i = 0; i < outputs.size(); ++i) {
    SCOPED_TRACE(fmt::format("output {} of\n{}", i, ToString(graph)));
    Compare(expected[i], actual[i], tolerance);
  }
  std::vector<std::string> kernels;
  kernels.reserve(times.size());
  for (const backend::StepTime& time : times) kernels.push_back(time.label);
  return kernels;
}

INSTANTIATE_TEST_SUITE_P(OpenCl, EachStyle, testing::Values(Style::kNative, Style::kGpu),
                         [](const auto& test) { return test.param == Style::kGpu ? "Gpu" : "Native"; });

}  // namespace hb::opencl
