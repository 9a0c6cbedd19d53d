#include "cpu/trial.h"

#include <cmath>
#include <cstring>
#include <thread>

#include "cpu/amx_emulator.h"
#include "ir/elements.h"
#include "ir/op_table.h"
#include "ir/reference.h"
#include "ir/rewrite.h"

namespace hb::cpu {
namespace {

// Allocates a tensor with its exact size and the least alignment allowed, so that a sanitizer sees any overrun.
Blob Unaligned(const TensorType& type) {
  const size_t shift = SizeOf(type.dtype), size = shift + type.bytes();
  const std::shared_ptr<std::byte[]> bytes(new std::byte[size]);
  std::memset(bytes.get(), 0xFF, size);
  return {{bytes, bytes.get() + shift}, type.bytes()};
}

void* Writable(const Blob& blob) { return const_cast<std::byte*>(blob.data()); }

Value Expand(Value node) {
  if (Def(node.op()).reference) return {};
  Values reals = node->inputs;
  for (Value& input : reals) input = input.quant() ? Dequantize(input) : input;
  const TensorType type = node.quant() ? TensorType(DType::kFloat32, node.shape()) : node.type();
  Value result = Def(node.op()).expand(node.graph().Add(node.op(), std::move(reals), node.attrs(), type));
  return node.quant() ? Quantize(result, node.type()) : result;
}

void RunOnThreads(void*, void (*task)(void*, size_t), size_t count, void* argument) {
  std::vector<std::thread> threads;
  for (size_t i = 1; i < count; ++i) threads.emplace_back(task, argument, i);
  task(argument, 0);
  for (std::thread& thread : threads) thread.join();
}

testing::AssertionResult Agree(const TensorType& type, const Blob& actual, const Blob& expected, Tolerance tolerance) {
  if (actual.view() == expected.view()) return testing::AssertionSuccess();
  if (!IsFloat(type.dtype)) tolerance = {0, 0, type.quant ? 1.0 : 0.0};
  std::vector<double> got(type.count()), wanted(type.count());
  LoadElements(type.dtype, actual.data(), 0, 1, type.count(), got.data());
  LoadElements(type.dtype, expected.data(), 0, 1, type.count(), wanted.data());
  double largest = 0;
  for (double value : wanted) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < got.size(); ++i) {
    const double allowed =
        tolerance.of_largest * largest + tolerance.of_each * std::abs(wanted[i]) + tolerance.absolute;
    if (std::isnan(wanted[i]) ? std::isnan(got[i]) : got[i] == wanted[i]) continue;
    if (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= allowed) continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << wanted[i] << " within "
                                       << allowed;
  }
  return testing::AssertionSuccess();
}

std::string KernelOf(const backend::StepTime& time) { return time.label.substr(0, time.label.find('\n')); }

}  // namespace

Shape Trial::RandomShape(int rank, int64_t longest) {
  Shape shape(rank);
  for (int64_t& dim : shape) dim = Chance(5) ? 1 : Between(1, longest);
  return shape;
}

Ints Trial::RandomPerm(int rank) {
  Ints perm = Iota(0, rank);
  for (int i = 1; i < rank; ++i) std::swap(perm[i], perm[Between(0, i)]);
  return perm;
}

std::vector<double> Trial::Draw(const TensorType& type, double spread) {
  const double low = std::max(Lowest(type.dtype), -32768.0), high = std::min(Highest(type.dtype), 65535.0);
  std::vector<double> values(type.count());
  for (double& value : values) {
    const double share = random_() * 0x1p-32;
    value = IsFloat(type.dtype) ? (2 * share - 1) * spread : std::floor(low + share * (high - low + 1));
  }
  return values;
}

Value Trial::Input(const TensorType& type, double spread) { return InputOf(type, Draw(type, spread)); }

Value Trial::InputOf(const TensorType& type, const std::vector<double>& values) {
  StoreElements(type.dtype, Writable(inputs.emplace_back(Unaligned(type))), 0, 1, type.count(), values.data());
  return graph.Input(static_cast<int>(inputs.size() - 1), type);
}

Value Trial::Weights(const TensorType& type, double spread) { return Tensor(graph, type, Draw(type, spread)); }

std::vector<Blob> ReferenceOutputs(const Trial& trial) {
  const auto graph = Clone(trial.graph);
  ApplyRewrites(*graph, {{"expand", OpsWith(), Expand}});
  std::vector<Blob> values(graph->size()), outputs;
  for (Value node : graph->Order()) {
    if (node->inputs.empty()) {
      values[node->id] = node.is_constant() ? node->constant->Read() : trial.inputs[node.attrs().Int(AttrKey::kIndex)];
      continue;
    }
    std::vector<const void*> operands;
    for (Value input : node->inputs) operands.push_back(values[input->id].data());
    Evaluate(CallOf(node), operands, Writable(values[node->id] = Unaligned(node.type())));
  }
  for (Value output : graph->outputs) outputs.push_back(values[output->id]);
  return outputs;
}

std::vector<Blob> RunPlan(const backend::Plan& plan, const Trial& trial, uint32_t threads,
                          std::vector<backend::StepTime>* times) {
  std::vector<Blob> results;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const Blob& input : trial.inputs) inputs.push_back(input.data());
  for (Value output : trial.graph.outputs) outputs.push_back(Writable(results.emplace_back(Unaligned(output.type()))));
  const abi::ThreadPool pool{nullptr, RunOnThreads, threads};
  plan.Run({inputs, outputs, threads > 1 ? &pool : nullptr, times});
  return results;
}

std::string KernelsOf(const Trial& trial) {
  std::vector<backend::StepTime> times;
  RunPlan(*MakeEngine(MachineFor(ChosenIsa()))->Compile(*Clone(trial.graph)), trial, 1, &times);
  std::string kernels;
  for (const auto& time : times) kernels += (kernels.empty() ? "" : " ") + KernelOf(time);
  return kernels;
}

std::vector<Isa> TestedIsas(bool has_integers) {
  std::vector<Isa> isas = RunnableIsas();
  if (has_integers && isas.back() == Isa::kAvx512Vnni && EmulateAmx()) isas.push_back(Isa::kAmx);
  return isas;
}

std::set<std::string> CheckGraphs(int seeds, const std::function<Values(Trial&)>& build, Tolerance tolerance) {
  std::set<std::string> kernels;
  for (int seed = 0; seed < seeds; ++seed) {
    Trial trial(seed);
    trial.graph.outputs = build(trial);
    const std::vector<Blob> expected = ReferenceOutputs(trial);
    const Values nodes = trial.graph.Order();
    const auto is_integer_layer = [](Value node) {
      return (node.is(Op::kMatMul) || node.is(Op::kConv)) && !IsFloat(node.dtype());
    };
    for (Isa isa : TestedIsas(std::any_of(nodes.begin(), nodes.end(), is_integer_layer))) {
      const CacheSizes caches = seed % 2 ? CacheSizes{8 << 10, 64 << 10} : CacheSizes();
      const auto engine = MakeEngine(MachineFor(isa, caches));
      std::vector<backend::StepTime> times;
      const auto actual = RunPlan(*engine->Compile(*Clone(trial.graph)), trial, seed % 3 + 1, &times);
      for (const auto& time : times) kernels.insert(KernelOf(time));
      for (size_t i = 0; i < actual.size(); ++i) {
        const auto verdict = Agree(trial.graph.outputs[i].type(), actual[i], expected[i], tolerance);
        EXPECT_TRUE(verdict) << "seed " << seed << ", " << NameOf(isa) << ", output " << i << " of\n"
                             << ToString(trial.graph);
        if (!verdict) return kernels;
      }
    }
  }
  return kernels;
}

}  // namespace hb::cpu
