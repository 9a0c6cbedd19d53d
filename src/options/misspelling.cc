#include "options/misspelling.h"

#include <algorithm>

#include "base/text.h"
#include "options/table.h"

namespace hb {
namespace {

// From onnxruntime_session_options_config_keys.h. A key that is close to one of these must be listed too.
constexpr std::string_view kRuntimeKeys[] = {
    "ep.context_model_external_initializers_file_name",
    "mlas.enable_gemm_fastmath_arm64_bfloat16",
    "optimization.disable_specified_optimizers",
    "optimization.enable_cast_chain_elimination",
    "optimization.enable_gelu_approximation",
    "session.allow_released_opsets_only",
    "session.disable_aot_function_inlining",
    "session.disable_double_qdq_remover",
    "session.disable_model_compile",
    "session.disable_prepacking",
    "session.disable_quant_qdq",
    "session.dynamic_block_base",
    "session.enable_quant_qdq_cleanup",
    "session.fail_on_suboptimal_compiled_model",
    "session.force_spinning_stop",
    "session.inter_op.allow_spinning",
    "session.intra_op_thread_affinities",
    "session.load_model_format",
    "session.model_external_initializers_file_folder_path",
    "session.qdqisint8allowed",
    "session.record_ep_graph_assignment_info",
    "session.save_model_format",
    "session.set_denormal_as_zero",
    "session.strict_shape_type_inference",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.x64quantprecision",
};

std::string_view AfterFirstDot(std::string_view key) { return key.substr(key.find('.') + 1); }

}  // namespace

std::string_view IntendedSessionKey(std::string_view typed) {
  constexpr size_t kMostSlips = 3;
  std::vector<std::string_view> keys(std::begin(kRuntimeKeys), std::end(kRuntimeKeys));
  for (const Row<Options>& row : SessionRows()) keys.push_back(row.name);
  if (std::ranges::count(keys, typed) > 0) return "";
  const std::string word = Lowercase(Trim(typed));
  // The part before the dot is often left out, or is another key's.
  const auto slips = [&](std::string_view key) {
    return std::min(EditDistance(word, key), 1 + EditDistance(AfterFirstDot(word), AfterFirstDot(key)));
  };
  const std::string_view nearest = std::ranges::min(keys, {}, slips);
  return slips(nearest) <= kMostSlips ? nearest : "";
}

}  // namespace hb
