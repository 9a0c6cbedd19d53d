// How one graph runs at one set of shapes: the QNN graphs to execute, and where their inputs and outputs live.
#pragma once

#include "base/bytes.h"
#include "qnn/client/context.h"

namespace hb {

// An input, as far as compiling depends on it.
struct InputSpec {
  TensorType type;
  std::optional<std::string> value;  // the bytes of a shape that another partition computed
};
using InputSpecs = std::vector<InputSpec>;

// One QNN graph. The index of each port is a slot.
struct Stage {
  bool on_cpu = false;  // on our CPU backend, because the session's own refused it late
  qnn::GraphPorts ports;
  std::vector<std::string> sources;  // the ONNX nodes behind each QNN node, with ';' between. May be left empty.
  std::string largest_tensors;       // in words
};

struct ProgramOutput {
  TensorType type;  // as the model has it
  int slot;         // -1 for a constant
  std::string constant;
};

// The first slots are the inputs. Each of the others is written by one output port.
struct Program {
  InputSpecs inputs;
  std::vector<ProgramOutput> outputs;
  std::vector<Stage> stages;
  int slot_count = 0;
  bool has_only_int32 = false;  // so wider integer inputs must be checked
};

void Put(ByteWriter& out, const qnn::GraphPorts& ports);
void Put(ByteWriter& out, const Program& program);
// These throw InvalidBinary unless what they read is safe to run.
qnn::GraphPorts GetPorts(ByteReader& in);
Program GetProgram(ByteReader& in);

// A list that starts with its length.
template <class Items>
void PutEach(ByteWriter& out, const Items& items, auto put) {
  out.Put<uint64_t>(items.size());
  for (const auto& item : items) put(item);
}
auto GetEach(ByteReader& in, auto get) {
  std::vector<decltype(get())> items;
  for (size_t left = in.GetCount(); left > 0; --left) items.push_back(get());
  return items;
}
void PutTexts(ByteWriter& out, const std::vector<std::string>& texts);
std::vector<std::string> GetTexts(ByteReader& in);

// "input_ids=1x128, mask=1x128"
std::string DescribeShapes(const std::vector<std::string>& names, const InputSpecs& inputs);

}  // namespace hb
