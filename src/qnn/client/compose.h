// Building an IR graph on a backend through the QNN API, tensor by tensor and node by node.
#pragma once

#include <list>

#include "qnn/client/context.h"

namespace hb::qnn {

// A null-terminated list of configs, with the custom ones that they point to.
template <class Custom>
class ConfigList {
 public:
  void Add(const abi::Config& config) { pointers_.insert(pointers_.end() - 1, &configs_.emplace_back(config)); }
  void AddCustom(const Custom& custom) { Add({abi::Config::kCustom, {&customs_.emplace_back(custom)}}); }
  abi::Configs get() { return configs_.empty() ? nullptr : pointers_.data(); }

 private:
  std::list<Custom> customs_;
  std::list<abi::Config> configs_;
  std::vector<const abi::Config*> pointers_{nullptr};
};

// Creates, fills and finalizes a graph. See Context::Add.
std::pair<abi::Handle, GraphPorts> Compose(const Backend& backend, abi::Handle context, const Graph& graph,
                                           const GraphNames& names, const CompilerSettings& compiler, bool lend,
                                           abi::Handle profile);

}  // namespace hb::qnn
