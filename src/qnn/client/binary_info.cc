#include "qnn/client/binary_info.h"

#include "base/library.h"
#include "qnn/abi/htp.h"
#include "qnn/client/locate.h"
#include "qnn/client/status.h"
#include "qnn/codec/tensor.h"

namespace hb::qnn {
namespace {

const abi::SystemProvider& OpenSystem(const Backend& backend) {
  Path path = PathOf(backend.spec.library).parent_path() / LibraryFileName("QnnSystem");
  if (!std::filesystem::exists(path)) path = FindLibrary("QnnSystem");
  abi::GetSystemProviders get_providers = nullptr;
  try {
    get_providers = Library(path).Find<abi::GetSystemProviders>(abi::kGetSystemProviders);
  } catch (const Error& error) {
    throw Error(ExplainLoadFailure(path, error.what()));
  }
  const abi::SystemProvider** providers = nullptr;
  uint32_t count = 0;
  if (!get_providers || get_providers(&providers, &count) != abi::kSuccess || count == 0) {
    Fail("{} is not QNN's system library. Install Qualcomm's libraries again.", TextOf(path));
  }
  return *providers[0];
}

std::vector<Port> PortsOf(const abi::Tensor* tensors, uint32_t count) {
  std::vector<Port> ports;
  for (uint32_t i = 0; i < count; ++i) {
    abi::Tensor dense = tensors[i];
    const uint32_t format = std::exchange(dense.format, 0);
    ports.push_back({dense.name ? dense.name : "", DecodeType(dense), dense.id, static_cast<int>(i), format});
  }
  return ports;
}

}  // namespace

BinaryFacts ReadBinaryFacts(const Backend& backend, const Blob& binary) {
  const abi::SystemProvider& system = OpenSystem(backend);
  abi::Handle handle = nullptr;
  Check(system.create(&handle), "Starting the system library");
  const std::unique_ptr<void, abi::Status (*)(abi::Handle)> owner(handle, system.free);
  const abi::BinaryInfo* info = nullptr;
  uint64_t size = 0;
  if (const abi::Status status = system.binary_info(handle, binary.data(), binary.size, &info, &size);
      status || !info) {
    Fail<InvalidBinary>("it is cut short or damaged, or is not a QNN context binary (QNN error {})", status & 0xFFFF);
  }
  if (info->version < 1 || info->version > 3) {
    Fail<InvalidBinary>("its description has version {}, from a newer SDK than Hexbridge knows", info->version);
  }
  BinaryFacts facts{info->backend_id, info->build_id ? info->build_id : ""};
  const bool is_htp = info->version == 3 && info->backend_id == abi::kHtpBackend;
  if (is_htp) facts.soc_model = static_cast<int>(info->v3.soc_model);
  if (is_htp && info->v3.details && info->v3.details_size >= 8) facts.arch = static_cast<int>(info->v3.details[1]);
  const abi::BinaryInfo::Graphs& graphs = info->version == 3 ? info->v3.graphs : info->v1.graphs;
  for (const abi::GraphInfo& graph : std::span(graphs.list, graphs.count)) {
    facts.graphs.push_back({graph.name ? graph.name : "", PortsOf(graph.inputs, graph.input_count),
                            PortsOf(graph.outputs, graph.output_count)});
    if (is_htp && graph.version == 3 && graph.details && graph.details_size >= sizeof *graph.details) {
      facts.spill_fill_bytes = std::max(facts.spill_fill_bytes, graph.details->spill_fill_bytes);
    }
  }
  return facts;
}

}  // namespace hb::qnn
