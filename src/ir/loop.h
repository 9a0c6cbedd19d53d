// Loops that are not unrolled: the primitives kLoop and kLoopResult. A round is one iteration.
//
// Neither an IR node nor a QNN operator can hold a subgraph, and a node has only one result. So a loop's first operand
// is its body, serialized as a constant, and its result is one block of bytes, from which a kLoopResult extracts each
// tensor.
//
// The body's input 0 is the number of the round, as an int64 scalar. Its input i stands for the loop's operand i: a
// state, this round's slice along axis 0 of a scanned operand, or an invariant. Its outputs are the next states, and
// then the values that are stacked along a new axis 0. Weights are passed as invariants, so that the body stays small
// and they keep their keys. Passes that change types do not look into bodies, so no fp16 or quantized value is passed
// into one.
#pragma once

#include <memory>
#include <optional>

#include "ir/graph.h"

namespace hb {

// Each result of a loop starts at a multiple of this many bytes.
inline constexpr int64_t kLoopAlignment = 64;

// Makes a loop from one round. The caller builds that round on `arguments`, in the graph that is to hold the loop, and
// then calls Finish. Nodes that do not depend on the arguments stay outside the loop, and are computed once.
class LoopBuilder {
 public:
  // Throws Unsupported if an operand is empty.
  LoopBuilder(Graph& graph, const Values& states, const Values& scanned);

  // For both functions, `results` are the next states, then the values to stack. Both throw Unsupported if a state
  // changes its type.
  //
  // Counts the rounds that run, up to `most`, if the loop ends after the first round whose `goes_on` is false. Null if
  // the count depends on the graph's inputs.
  std::optional<int64_t> CountRounds(Value goes_on, const Values& results, int64_t most) const;
  // Adds the loop to the graph, and returns the final states, then the stacked values.
  Values Finish(int64_t rounds, const Values& results) const;

  Values arguments;  // the round's number, the states, and the slices

 private:
  std::unique_ptr<Graph> ExtractBody(const Values& results, Values& operands) const;

  Graph& graph_;
  const int first_id_;
  const int64_t states_, scanned_;
  Values operands_;  // by the index of the body's input
};

// Deserializes the first operand of a kLoop. Throws InvalidBinary if it is malformed.
std::unique_ptr<Graph> ReadLoopBody(const Blob& bytes);
// The body of a kLoop node, with its constant invariants as constants again.
std::unique_ptr<Graph> BodyOf(Value loop);
// A copy of `loop` with another body. `body` must come from BodyOf, and may have been rewritten since.
Value WithBody(Value loop, Graph& body);
// The offset of each result in the loop's block of bytes, followed by the size of the whole block.
Ints LoopOffsets(const Graph& body, const Attrs& attrs);
// Where the tensor of a kLoopResult begins. Throws InvalidArgument if it ends outside the loop's bytes.
int64_t LoopResultOffset(const Call& call);

}  // namespace hb
