// What Hexbridge keeps in the `notes` attribute of an EPContext node. docs/compiling.md describes the format.
#pragma once

#include "base/digest.h"
#include "session/padding_check.h"

namespace hb {

struct SavedPartition {
  std::string name;  // its node's partition_name
  Buckets buckets;
  std::vector<Program> programs;
};

// Everything that was compiled for one chip.
struct ChipBinary {
  uint32_t backend_kind;
  int32_t soc_model, arch;
  std::string build_id;
  // The binary is in `binary`, else in `file` beside the model, else where ep_cache_context says.
  Blob binary;
  std::string file;
  Digest digest;  // zero for a binary that several models share: its checksum is in a file of its own
  uint64_t spill_fill_bytes;
  Blob cpu_binary;
  std::vector<SavedPartition> partitions;
};

std::string EncodeContextMetadata(const std::vector<ChipBinary>& chip_binaries);
// Whether the text is ours, even if it is damaged.
bool IsContextMetadata(std::string_view text);
// Throws InvalidBinary.
std::vector<ChipBinary> DecodeContextMetadata(const Blob& bytes);

}  // namespace hb
