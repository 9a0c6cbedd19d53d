// Writing graphs as bytes and reading them back. docs/compiling.md describes the format.
#pragma once

#include <memory>
#include <unordered_map>

#include "base/bytes.h"
#include "ir/graph.h"

namespace hb {

void Put(ByteWriter& out, const TensorType& type);
void Put(ByteWriter& out, const Call& call);
// The constants that have been written to a stream so far. Graphs in one stream that share weights write them once.
struct WrittenConstants {
  // Writes each constant's digest in place of its bytes. Such a stream identifies its graphs, but cannot be read back.
  bool as_digests = false;
  std::unordered_map<Digest, uint32_t> numbers;
};
using ReadConstants = std::vector<ConstantPtr>;

// Writes the live nodes, with the bytes of their constants.
void Put(ByteWriter& out, const Graph& graph, WrittenConstants& written);

// These throw InvalidBinary unless what they read is well formed. Constants share the reader's bytes.
TensorType GetType(ByteReader& in);
std::unique_ptr<Graph> GetGraph(ByteReader& in, ReadConstants& read);

}  // namespace hb
