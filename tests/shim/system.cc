// The shim as Qualcomm's system library, for a copy of it named libQnnSystem.so. The compiler gives a tensor the NPU's
// own layout only in the graphs of language models, so this claims it for the inputs that the cues name.
#include <span>

#include "base/export.h"
#include "base/library.h"
#include "cues.h"

namespace hb::shim {
namespace {

abi::SystemProvider real_system;

abi::Status DescribeBinary(abi::Handle handle, const void* binary, uint64_t size, const abi::BinaryInfo** info,
                           uint64_t* info_size) {
  if (const abi::Status status = real_system.binary_info(handle, binary, size, info, info_size)) return status;
  const Json formats = Cues().value("input_formats", Json::object());
  for (const abi::GraphInfo& graph : std::span((*info)->v3.graphs.list, (*info)->v3.graphs.count)) {
    for (abi::Tensor& input : std::span(const_cast<abi::Tensor*>(graph.inputs), graph.input_count)) {
      input.format = formats.value(input.name, input.format);
    }
  }
  return abi::kSuccess;
}

abi::SystemProvider MakeSystemProvider() {
  const Path library = PathOf(Cues()["real"].get<std::string>()).parent_path() / "libQnnSystem.so";
  const abi::SystemProvider** providers = nullptr;
  uint32_t count = 0;
  Library(library).Find<abi::GetSystemProviders>(abi::kGetSystemProviders)(&providers, &count);
  abi::SystemProvider provider = real_system = *providers[0];
  provider.binary_info = DescribeBinary;
  return provider;
}

}  // namespace
}  // namespace hb::shim

HEXBRIDGE_EXPORT hb::abi::Status QnnSystemInterface_getProviders(const hb::abi::SystemProvider*** providers,
                                                                 uint32_t* count) {
  static const hb::abi::SystemProvider provider = hb::shim::MakeSystemProvider();
  static const hb::abi::SystemProvider* list[] = {&provider};
  *providers = list;
  *count = 1;
  return hb::abi::kSuccess;
}
