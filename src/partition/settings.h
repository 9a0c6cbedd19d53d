#pragma once

#include <set>
#include <string>

namespace hb {

// The options that decide which nodes we take. Each is described in docs/options.md.
struct PartitionSettings {
  std::string op_affinity, keep_on_cpu;
  std::string shapes, shape_buckets;
  bool offload_graph_io_quantization, disable_cpu_ep_fallback;
  bool writes_context_model;
  bool is_for_body = false;  // of an If, a Loop or a Scan that stays with ONNX Runtime
  std::set<std::string, std::less<>> disabled_rewrites;
};

}  // namespace hb
