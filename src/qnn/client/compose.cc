#include "qnn/client/compose.h"

#include <cctype>
#include <charconv>
#include <deque>
#include <memory_resource>
#include <unordered_set>

#include "qnn/abi/htp.h"
#include "qnn/client/status.h"
#include "qnn/codec/blocks.h"
#include "qnn/codec/encode.h"

namespace hb::qnn {
namespace {

abi::Handle CreateGraph(const Backend& backend, abi::Handle context, const std::string& name,
                        const CompilerSettings& compiler) {
  using Htp = abi::HtpGraphConfig;
  ConfigList<Htp> configs;
  if (backend.kind == kHtp) {
    // Without this config, HTP assumes 4 MB of VTCM when it compiles offline. Zero asks for all that the chip has.
    configs.AddCustom({Htp::kVtcmMb, {{static_cast<uint64_t>(compiler.vtcm_mb)}}});
    if (compiler.cores > 0) configs.AddCustom({Htp::kCores, {{static_cast<uint64_t>(compiler.cores)}}});
    if (Htp level{Htp::kOptimization}; compiler.optimization_level > 0) {
      level.optimization = {3, static_cast<float>(compiler.optimization_level)};
      configs.AddCustom(level);
    }
    if (Htp preset{Htp::kCompilerKey}; compiler.preset >= 0) {
      preset.compiler_key = {"P", {abi::DataType::kInt32, static_cast<uint64_t>(compiler.preset)}};
      configs.AddCustom(preset);
    }
  }
  abi::Handle graph = nullptr;
  Check(backend.call.graph_create(context, name.c_str(), configs.get(), &graph), "Creating a graph");
  return graph;
}

abi::LentWeights Lend(const Constant& constant) {
  const auto acquire = [](void* self, void** loan) -> const void* {
    try {
      auto* bytes = new Blob(static_cast<const Constant*>(self)->Read());
      *loan = bytes;
      return bytes->data();
    } catch (const std::exception&) {
      return nullptr;
    }
  };
  return {{constant.key().low, constant.key().high}, const_cast<Constant*>(&constant), acquire, [](void* loan) {
            delete static_cast<Blob*>(loan);
          }};
}

class Composer {
 public:
  Composer(const Backend& backend, abi::Handle handle, const Graph& graph, const GraphNames& names, bool lend)
      : backend_(backend), handle_(handle), graph_(graph), names_(names), lend_(lend), tensors_(graph.size()) {}

  GraphPorts AddAll() {
    GraphPorts ports{names_.graph};
    const Values order = graph_.Order();
    // Inputs and outputs are declared first and in order, which is how other clients of a binary expect them.
    Values inputs = order;
    EraseIf(inputs, [](Value node) { return !node.is(Op::kInput); });
    const auto index_of = [](Value input) { return static_cast<int>(input.attrs().Int(AttrKey::kIndex)); };
    std::stable_sort(inputs.begin(), inputs.end(), [&](Value a, Value b) { return index_of(a) < index_of(b); });
    for (Value input : inputs)
      ports.inputs.push_back(AddPort(input, abi::Role::kInput, names_.inputs, index_of(input)));
    for (int index = 0; Value output : graph_.outputs) {
      ports.outputs.push_back(AddPort(output, abi::Role::kOutput, names_.outputs, index++));
    }
    std::vector<int> inner_uses(graph_.size());  // the uses of constants that a block-encoded matmul carries itself
    for (Value node : order) {
      if (!backend_.BlockFormOf(node)) continue;
      for (size_t i = 1; i <= 3; ++i) ++inner_uses[node.input(i)->id];
    }
    for (size_t place = 0; place < order.size(); ++place) {
      if (order[place].is_constant() && order[place]->uses > inner_uses[order[place]->id])
        AddConstant(order[place], place);
      if (!order[place]->inputs.empty()) AddNode(order[place], place);
    }
    return ports;
  }

 private:
  abi::Tensor& Describe(Value value, const std::string& name, abi::Role role) {
    const TensorType& type = value.type();
    OwnedTensor& owned = owned_.emplace_back(name, role, backend_.is_ours() ? type : DeclaredType(type));
    return *(tensors_[value->id] = &owned.tensor);
  }

  void Declare(abi::Tensor& tensor) const {
    if (const abi::Status status = backend_.call.tensor_create(handle_, &tensor)) {
      Check(status, fmt::format("Declaring the tensor {}", tensor.name));
    }
  }

  Port AddPort(Value value, abi::Role role, const std::vector<std::string>& names, int index) {
    std::string name = names[index];
    while (!port_names_.insert(name).second) name += '_';
    abi::Tensor& tensor = Describe(value, name, role);
    Declare(tensor);
    return {std::move(name), backend_.is_ours() ? value.type() : DeclaredType(value.type()), tensor.id, index};
  }

  void AddConstant(Value value, size_t place) {
    constexpr size_t kWorthLending = 64;
    abi::Tensor& tensor = Describe(value, fmt::format("hb_t{}", place), abi::Role::kStatic);
    const size_t size = value.type().bytes();
    tensor.size = static_cast<uint32_t>(size);
    if (lend_ && size > kWorthLending) {
      tensor.memory = abi::Memory::kLent;
      tensor.data = &loans_.emplace_back(Lend(*value->constant));
      return Declare(tensor);
    }
    if (size > UINT32_MAX) Fail("A constant of {} is beyond QNN's limit of 4 GB for a tensor.", HumanBytes(size));
    const Blob bytes = value->constant->Read();
    tensor.data = const_cast<std::byte*>(bytes.data());
    Declare(tensor);
    // Nothing promises that a backend other than ours has copied the bytes by now, so they are kept until it finalizes.
    if (!backend_.is_ours()) held_.push_back(bytes);
  }

  void AddNode(Value node, size_t place) {
    if (!tensors_[node->id]) Declare(Describe(node, fmt::format("hb_t{}", place), abi::Role::kInternal));
    std::string name = NodeName(place, backend_.kind == kOwnCpu ? "" : graph_.NameOf(node));
    const auto declare = [&](abi::Tensor& tensor) { Declare(tensor); };
    if (const auto form = backend_.BlockFormOf(node)) {
      const auto describe = [&](Value value) { return *tensors_[value->id]; };
      return Submit(node, blocks_.emplace_back(node, *form, name, describe, declare).config);
    }
    SmallVector<abi::Tensor, 3> inputs;
    for (Value input : node->inputs) inputs.push_back(*tensors_[input->id]);
    Submit(node, EncodedOp(node, std::move(name), inputs, *tensors_[node->id], declare).config);
  }

  void Submit(Value node, const abi::OpConfig& config) const {
    if (const abi::Status status = backend_.call.graph_add_node(handle_, config)) {
      Check(status, fmt::format("Adding node '{}', {},", graph_.NameOf(node), Signature(node)));
    }
  }

  const Backend& backend_;
  abi::Handle handle_;
  const Graph& graph_;
  const GraphNames& names_;
  bool lend_;
  std::vector<abi::Tensor*> tensors_;  // by node id
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::deque<OwnedTensor> owned_{&memory_};
  std::deque<abi::LentWeights> loans_;
  std::deque<EncodedBlockMatMul> blocks_;
  std::vector<Blob> held_;
  std::unordered_set<std::string> port_names_;
};

bool IsNameLetter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) || letter == '_'; }

}  // namespace

std::string NodeName(size_t place, std::string_view origin) {
  std::string name = fmt::format("hb{}_", place);
  for (const char letter : origin.substr(0, 96)) name += letter > 0 && IsNameLetter(letter) ? letter : '_';
  return name;
}

std::optional<std::pair<size_t, size_t>> NodeNamedAt(std::string_view text) {
  size_t place = 0;
  if (!text.starts_with("hb")) return std::nullopt;
  const auto [rest, error] = std::from_chars(text.data() + 2, text.data() + text.size(), place);
  size_t end = rest - text.data();
  if (error != std::errc() || end == text.size() || text[end] != '_') return std::nullopt;
  while (end < text.size() && IsNameLetter(text[end])) ++end;
  return std::pair(place, end);
}

std::pair<abi::Handle, GraphPorts> Compose(const Backend& backend, abi::Handle context, const Graph& graph,
                                           const GraphNames& names, const CompilerSettings& compiler, bool lend,
                                           abi::Handle profile) {
  const abi::Handle handle = CreateGraph(backend, context, names.graph, compiler);
  Composer composer(backend, handle, graph, names, lend);
  GraphPorts ports = composer.AddAll();
  Check(backend.call.graph_finalize(handle, profile, nullptr), "Finalizing the graph");
  return {handle, std::move(ports)};
}

}  // namespace hb::qnn
