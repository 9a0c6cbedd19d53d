// What the report tells the user to do about a refusal, and to beware of in a graph.
#pragma once

#include "compile/lowered_graph.h"

namespace hb {

struct RefusalAdvice {
  std::string_view name;  // of the kind, for scripts that read the report
  std::string_view remedy;
};
RefusalAdvice AdviceFor(RefusalKind kind);

// Something that compiles and runs, and may still give a wrong or a slow answer.
struct Risk {
  std::string_view kind;  // fp16_overflow, fp16_underflow, swallowed_range or beyond_on_chip_memory
  std::vector<std::string> nodes;
  std::string text;
  std::string_view remedy;
};
// From the graph alone: no input is looked at. With fp16 it reads every float constant of up to `most_elements`.
std::vector<Risk> FindRisks(const LoweredGraph& lowered, const Target& target, int64_t most_elements);

// In bytes, as the backend stores them, if it ran the nodes in order and fused none.
struct MemoryUse {
  uint64_t weights = 0, peak_activations = 0, largest_tensor = 0;
};
MemoryUse MemoryOf(const LoweredGraph& lowered, const Target& target);

}  // namespace hb
