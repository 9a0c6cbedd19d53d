// Graphs as bytes. docs/compiling.md describes the format.
#pragma once

#include <memory>

#include "base/bytes.h"
#include "ir/graph.h"

namespace hb {

void Put(ByteWriter& out, const TensorType& type);
void Put(ByteWriter& out, const Call& call);
// The live nodes, with the bytes of their constants.
void Put(ByteWriter& out, const Graph& graph);

// These throw InvalidBinary unless what they read is well formed. Constants share the reader's bytes.
TensorType GetType(ByteReader& in);
std::unique_ptr<Graph> GetGraph(ByteReader& in);

}  // namespace hb
