#pragma once

#include <string>

namespace hb {

// The options that bear on context models. Each is described in docs/options.md.
struct EpContextSettings {
  std::string context_file_path, context_node_name_prefix;
  bool context_embed_mode, share_ep_contexts, stop_share_ep_contexts;
  bool enable_htp_prepare_only, enable_htp_spill_fill_buffer, skip_qnn_version_check, disable_cpu_ep_fallback;
};

}  // namespace hb
