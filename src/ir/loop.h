// Loops that stay loops: the primitives kLoop and kLoopResult.
//
// A node has one result and no subgraph, and so has a QNN operator. So a loop's first operand is its body, serialized
// as a constant, and its result is one block of bytes, from which a kLoopResult takes each tensor.
//
// The body's input 0 is the number of the round, as an int64 scalar. Input i stands for operand i: a state, this
// round's slice along axis 0 of a scanned operand, or an invariant. Its outputs are the next states, and then values
// that are stacked along a new axis 0. Weights are invariants, so that the body stays small and they keep their keys.
// Passes that change types do not look into bodies, so nothing crosses into one as fp16 or quantized.
#pragma once

#include <memory>
#include <optional>

#include "ir/graph.h"

namespace hb {

inline constexpr int64_t kLoopAlignment = 64;

// Makes a loop from one round, which the caller builds on `arguments` in the graph that is to hold the loop. Whatever
// does not depend on them is computed once, outside.
class LoopBuilder {
 public:
  // Throws Unsupported if an operand is empty.
  LoopBuilder(Graph& graph, const Values& states, const Values& scanned);

  // `results` are the next states, then the values to stack. These throw Unsupported if a state changes its type.
  //
  // How many rounds run, up to `most`, if the loop ends after the first whose `goes_on` is false. Null if that depends
  // on the graph's inputs.
  std::optional<int64_t> CountRounds(Value goes_on, const Values& results, int64_t most) const;
  // The last states, then the stacked values.
  Values Finish(int64_t rounds, const Values& results) const;

  Values arguments;  // the round's number, the states, and the slices

 private:
  std::unique_ptr<Graph> ExtractBody(const Values& results, Values& operands) const;

  Graph& graph_;
  const int first_id_;
  const int64_t states_, scanned_;
  Values operands_;  // by the index of the body's input
};

// Throws InvalidBinary.
std::unique_ptr<Graph> ReadLoopBody(const Blob& bytes);
// The body of a kLoop node, with its constant invariants as constants again.
std::unique_ptr<Graph> BodyOf(Value loop);
// The same loop with `body`, which BodyOf gave and which may have been rewritten since.
Value WithBody(Value loop, Graph& body);
// Where each result of a loop begins in its bytes, and last their size.
Ints LoopOffsets(const Graph& body, const Attrs& attrs);
// Where the tensor of a kLoopResult begins. Throws InvalidArgument if it ends outside the loop's bytes.
int64_t LoopResultOffset(const Call& call);

}  // namespace hb
