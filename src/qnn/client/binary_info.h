// Reading the description of a context binary, through Qualcomm's system library.
#pragma once

#include "qnn/client/context.h"

namespace hb::qnn {

struct BinaryFacts {
  uint32_t backend_id = 0;
  std::string build_id;
  int soc_model = 0, arch = 0;  // 0 if the binary does not say
  uint64_t spill_fill_bytes = 0;
  std::vector<GraphPorts> graphs;
};

// Throws InvalidBinary if the binary is malformed, and Error if the system library beside the backend cannot be used.
BinaryFacts ReadBinaryFacts(const Backend& backend, const Blob& binary);

}  // namespace hb::qnn
