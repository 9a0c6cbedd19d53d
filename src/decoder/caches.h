// Finding the caches of keys and values among a model's inputs, by the nodes that read them.
#pragma once

#include <map>

#include "decoder/form.h"
#include "onnx/import.h"

namespace hb::decoder {

// An operator whose importer takes an onnx::Decoding.
struct FusedOperator {
  std::string_view name;
  std::vector<int> host_inputs;  // those that its positions and masks come from
  bool attends = false;
  int past_keys = -1;  // the input before the past values. The outputs 1 and 2 are the new caches.
  Growth growth = Growth::kJoined;
};

// Null for any other node.
const FusedOperator* FusedOperatorOf(const onnx::Node& node);

// Whether the node looks at nothing but its operand's shape.
inline bool ReadsShape(const onnx::Node& node) { return node.op == "Shape" || node.op == "Size"; }

struct FoundCaches {
  std::vector<Cache> list;         // those that grow come first. They lack `holds_keys`, `starts` and `total`.
  std::vector<int> readers;        // for each, the index of the node that adds its rows or first reads it
  std::map<int, size_t> by_value;  // the place in `list` of each cache's id

  // Imports a node of the model's main body as a part of the decoder.
  void ImportNode(onnx::Scope& scope, const onnx::Node& node, const onnx::Decoding& decoding) const;
  // The type of the cache `id` with the rows `added`.
  TensorType TypeAfter(int id, Value cache, Value added) const;
};

// A quick test, by the types of the inputs alone.
bool MayHaveCaches(const onnx::Model& model);

// The list is empty unless some cache grows.
FoundCaches FindCaches(const onnx::Model& model);

}  // namespace hb::decoder
