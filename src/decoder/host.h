// Running the host's half of a decoder for one step. Its inputs are bound as constants, so importing it computes it.
#pragma once

#include <map>

#include "decoder/form.h"
#include "onnx/import.h"
#include "runtime/run_args.h"

namespace hb::decoder {

// The lengths that the inputs have. Throws Unsupported if they do not fit the form.
Lengths ReadLengths(const Form& form, std::span<const InputTensor> inputs);

class Host {
 public:
  // Throws Unsupported or InvalidArgument.
  Host(const Form& form, std::span<const InputTensor> inputs, const Lengths& lengths);

  // A constant that does not point into the inputs. Reading its bytes may throw InvalidArgument.
  Value Get(const HostResult& result);
  Graph& graph() { return graph_; }

 private:
  Value Folded(Value value);

  Graph graph_;
  onnx::Scope scope_;
  std::map<HostResult, Value> parts_;  // of the fused nodes
};

}  // namespace hb::decoder
