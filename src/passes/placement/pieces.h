// Cutting a prepared graph into the pieces that the host and the backend run in turn, with a guard on each tensor that
// enters or leaves the backend.
#pragma once

#include "ir/bounds_check.h"
#include "passes/placement/sides.h"

namespace hb {

struct GuardedValue {
  Value value;
  BoundsCheck check;
};

// The pieces share one Graph, and no node of one reads a node of another. It reads an input node in its place, whose
// index counts on from the graph's own inputs into `crossings`.
struct Pieces {
  struct Piece {
    size_t begin, end;  // in `nodes`
    bool is_on_host;
  };
  Values nodes;  // those that compute something, in order
  std::vector<Piece> pieces;
  Values crossings;
  std::vector<GuardedValue> guards;
};

struct CutSettings {
  const std::vector<std::string>& input_names;
  const std::set<Probe>& probes;
  bool has_guards;
  bool has_only_int32;
  // Makes the live nodes of the graph ready for the backend. It is called once for each piece, with the graph's outputs
  // set to those of the piece.
  std::function<void()> lower;
};

// Afterwards the graph's outputs are its own, and then every other tensor that leaves a piece.
Pieces CutIntoPieces(Graph& graph, const GraphFacts& facts, const Sides& sides, const CutSettings& settings);

}  // namespace hb
