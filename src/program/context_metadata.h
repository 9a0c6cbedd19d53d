// What Hexbridge keeps in the `notes` attribute of an EPContext node. docs/compiling.md describes the format.
#pragma once

#include "base/digest.h"
#include "program/bucket.h"
#include "program/program.h"

namespace hb {

// One EPContext node: a program for each set of shapes that it was compiled for.
struct SavedPartition {
  std::string name;  // its node's partition_name
  Buckets buckets;   // only in version 1
  std::vector<Program> programs;
  std::string padding;  // as padding/saved.h writes it; empty if no program is for a capacity
  std::string decoder;  // as decoder/saved.h writes it; empty unless the programs are a decoder's layers
};

// A binary after the first, of a model that passes the limit of one context.
struct FurtherBinary {
  std::vector<std::string> graphs;  // the names of those that it holds
  Blob binary;                      // empty if it is in `file`, beside the model
  std::string file = {};
  Digest digest = {};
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
  Blob cpu_binary;  // the stages that the compiler refused, for our CPU backend; may be empty
  std::vector<SavedPartition> partitions;
  std::vector<FurtherBinary> further = {};
};

// The first chip is the one whose binary ep_cache_context holds or names.
std::string EncodeContextMetadata(const std::vector<ChipBinary>& chip_binaries);
// Whether a `notes` attribute was written by us, even if it has been damaged since.
bool IsContextMetadata(std::string_view text);
// Throws InvalidBinary.
std::vector<ChipBinary> DecodeContextMetadata(const Blob& bytes);

}  // namespace hb
