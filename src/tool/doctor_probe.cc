// Trying a backend in a child process, which may crash or hang.
#include <cmath>
#include <deque>

#include "base/library.h"
#include "base/process.h"
#include "ir/elements.h"
#include "ir/ops.h"
#include "qnn/client/binary_info.h"
#include "qnn/client/locate.h"
#include "qnn/client/status.h"
#include "qnn/codec/tensor.h"
#include "tool/doctor.h"

namespace hb::tool {
namespace {

// Sends the parent a message, which holds a finding or facts for the section. The fact "stage" says what the child is
// about to do, so that the parent can say where it crashed or hung.
using Tell = std::function<void(const Json&)>;

void Find(const Tell& tell, std::string_view level, std::string_view text) { tell({{"level", level}, {"text", text}}); }

// Returns whether there is a device to try.
bool ListOpenClDevices(const std::string& library, const Tell& tell) {
  tell({{"stage", "listing the OpenCL devices"}});
  const auto get_extension = Library(PathOf(library)).Find<abi::GetExtension>(abi::kGetExtension);
  if (!get_extension || !get_extension()->describe_devices) return true;
  const std::string text = get_extension()->describe_devices();
  if (!text.starts_with("0:")) {
    Find(tell, kNote, text);
    return false;
  }
  tell({{"devices", Split(text, '\n')}});
  for (const std::string& device : Split(text, '\n')) Find(tell, kFine, "OpenCL device " + device);
  return true;
}

void IntroduceChip(const Chip& chip, bool is_emulated, const Tell& tell) {
  tell({{"chip", chip.Describe()},
        {"soc_model", chip.soc_model},
        {"htp_arch", chip.arch},
        {"has_floats", chip.has_fp16},
        {"emulator", is_emulated}});
  Find(tell, is_emulated ? kNote : kFine,
       fmt::format("{} {}: soc_model={}, htp_arch={}{}.",
                   is_emulated ? "This is the emulator, not an NPU. It stands for" : "The chip is", chip.Describe(),
                   chip.soc_model, chip.arch, chip.has_fp16 ? "" : ", for quantised models only"));
}

void Introduce(const Target& target, const Tell& tell) {
  const qnn::Backend& backend = *target.backend;
  tell({{"library", backend.spec.library}, {"build_id", backend.build_id}});
  Find(tell, kFine, fmt::format("Loaded {}, build {}.", backend.spec.library, backend.build_id));
  if (target.has_chips) IntroduceChip(target.chip, backend.is_emulator(), tell);
  if (const std::string warning = backend.DeviceWarning(); !warning.empty()) Find(tell, kProblem, warning);
}

// Runs Relu(a - b) on small whole numbers, which every element type holds exactly. Throws if the result is wrong.
void RunTinyGraph(const Target& target, const Element& element) {
  constexpr int64_t kCount = 32;
  Graph graph;
  Value a = graph.Input(0, {element, {1, 2, 2, 8}}), b = graph.Input(1, a.type());
  const std::optional<Element> declared = element.quant ? std::optional(element) : std::nullopt;
  graph.outputs = {Make(Op::kRelu, {Make(Op::kSub, {a, b}, {}, declared)}, {}, declared)};
  const qnn::ContextSettings settings{target.device};
  auto context = std::make_unique<qnn::Context>(*target.backend, settings);
  const qnn::GraphPorts ports = context->Add(graph, {"probe", {"a", "b"}, {"y"}}, target.compiler, false, nullptr);
  // Sessions on a backend that compiles binaries always save and reload one, so the probe does too.
  const Blob binary = target.compiles_binaries ? context->Binary() : Blob();
  if (binary.size > 0) context = std::make_unique<qnn::Context>(*target.backend, settings, binary, nullptr, nullptr);
  if (target.has_chips && qnn::LibraryStem(target.backend->spec.library) == "QnnHtp")
    qnn::ReadBinaryFacts(*target.backend, binary);

  const double zero = element.quant ? element.quant->zero_point() : 0;
  std::vector<std::vector<double>> buffers(3, std::vector<double>(kCount));
  std::deque<qnn::OwnedTensor> owned;
  std::vector<abi::Tensor> tensors;
  for (const qnn::Port& port : {ports.inputs.at(0), ports.inputs.at(1), ports.outputs.at(0)}) {
    const abi::Role role = tensors.size() < 2 ? abi::Role::kInput : abi::Role::kOutput;
    abi::Tensor tensor = owned.emplace_back(port.name, role, port.type, port.id).tensor;
    tensor.data = buffers[tensors.size()].data();
    tensor.size = port.type.bytes();
    for (int64_t i = 0; role == abi::Role::kInput && i < kCount; ++i)
      StoreElement(port.type.dtype, tensor.data, i, zero + static_cast<double>(port.index == 0 ? 2 * i : 16));
    tensors.push_back(tensor);
  }
  context->Expect(ports.name);
  context->Execute({ports.name, std::span(tensors).first(2), std::span(tensors).last(1), nullptr, nullptr, nullptr});
  for (int64_t i = 0; i < kCount; ++i) {
    const double got = LoadElement<double>(ports.outputs[0].type.dtype, tensors[2].data, i) - zero;
    const double expected = std::max(static_cast<double>(2 * i - 16), 0.0);
    if (!(std::abs(got - expected) < 0.1)) Fail("It gave {} where {} is right.", got, expected);
  }
}

void TryBackend(const Entries& given, const Tell& tell) {
  const std::string& library = given.at("backend_path");
  if (qnn::LibraryStem(library) == "HexbridgeGpu" && !ListOpenClDevices(library, tell))
    return tell({{"status", "absent"}});
  tell({{"stage", "loading it"}});
  Entries entries;
  for (const auto& [key, value] : given) entries["ep." + key] = value;
  const Target target = OpenTargets(ParseOptions(entries, {"ep."}, {}), "", {}).at(0);
  Introduce(target, tell);
  std::vector<std::pair<std::string_view, Element>> trials;
  if (target.chip.has_fp16) trials.emplace_back("float", Element{DType::kFloat32});
  if (target.has_chips) trials.emplace_back("quantised", Element{DType::kUInt8, PerTensor(1, 128)});
  for (const auto& [name, element] : trials) {
    tell({{"stage", fmt::format("running a tiny {} graph", name)}});
    try {
      RunTinyGraph(target, element);
      Find(tell, kFine, fmt::format("A tiny {} graph gave the right answer.", name));
    } catch (const Error& error) {
      Find(tell, kProblem, fmt::format("A tiny {} graph failed. {}", name, error.what()));
    }
  }
}

}  // namespace

void ServeProbe() {
  const std::unique_ptr<Channel> parent = ConnectToParent();
  const Tell tell = [&](const Json& message) {
    const std::vector<uint8_t> bytes = Json::to_msgpack(message);
    parent->Send({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, DeadlineAfter(0));
  };
  const std::optional<Blob> request = parent->Receive(DeadlineAfter(0));
  if (!request) return;
  qnn::is_in_doctor = true;
  try {
    TryBackend(Json::from_msgpack(request->view()).get<Entries>(), tell);
  } catch (const qnn::NoSnapdragon& error) {
    Find(tell, kProblem, error.what());
    tell({{"status", "absent"}});
  } catch (const qnn::NpuUnreachable& error) {
    IntroduceChip(error.chip, false, tell);
    Find(tell, kProblem, error.cause);
    for (const std::string& problem : error.problems) Find(tell, kProblem, problem);
  } catch (const std::exception& error) {
    Find(tell, kProblem, error.what());
  }
  tell({{"stage", ""}});
}

void Probe(const Entries& options, double timeout_s, Json& section) {
  const auto child = StartChild(FileHolding(reinterpret_cast<const void*>(&ServeProbe)), "probe");
  const Clock::time_point deadline = DeadlineAfter(timeout_s);
  const std::vector<uint8_t> request = Json::to_msgpack(Json(options));
  child->Send({reinterpret_cast<const char*>(request.data()), request.size()}, deadline);
  std::string stage = "starting";
  while (const std::optional<Blob> bytes = child->Receive(deadline)) {
    const Json message = Json::from_msgpack(bytes->view());
    if (message.contains("stage")) {
      stage = message["stage"];
    } else if (message.contains("level")) {
      section["findings"].push_back(message);
    } else {
      section.update(message);
    }
    if (stage.empty()) return;
  }
  const std::string fate = Clock::now() >= deadline ? fmt::format("gave no answer in {} s", timeout_s)
                                                    : fmt::format("crashed, with {},", child->Stop());
  AddFinding(section, kProblem,
             fmt::format("The backend {} while {}. Install it and its driver again, or use another.", fate, stage));
}

}  // namespace hb::tool
