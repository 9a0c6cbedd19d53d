// How one partition runs at one set of shapes: the QNN graphs to execute, and where their inputs and outputs live. It
// is plain data, which context models store. The tensors that pass between graphs are numbered, and called slots.
#pragma once

#include <map>

#include "base/bytes.h"
#include "ir/bounds_check.h"
#include "ir/work.h"
#include "qnn/client/context.h"

namespace hb {

// An input of a partition, as far as compiling depends on it.
struct InputSpec {
  TensorType type;
  std::optional<std::string> value;  // its bytes, if it is a setting, or a size that another partition computed

  bool operator==(const InputSpec&) const = default;
};
using InputSpecs = std::vector<InputSpec>;

// A padded graph has further inputs after the partition's own, whose names start with this. Messages leave them out.
inline constexpr std::string_view kFeedPrefix = "hb_feed";

// One QNN graph. The index of each port is a slot.
struct Stage {
  bool on_cpu = false;  // on our CPU backend, because the session's backend cannot compile it, or as a host part
  qnn::GraphPorts ports;
  std::vector<std::string> sources;  // the ONNX nodes behind each QNN node, with ';' between. May be left empty.
  std::string largest_tensors;       // in words, for messages about slow work
  bool is_host_part = false;         // the backend could compile it, but would not get it right
  Work work = {};
};

// A check of a slot that each run makes, as soon as the slot is written.
struct SlotGuard {
  int32_t slot;
  BoundsCheck check;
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
  bool has_only_int32 = false;  // the backend computes integers in 32 bits, so wider inputs must be checked
  std::vector<SlotGuard> guards = {};
};

// The loaded QNN contexts that hold the graphs of some programs. Each is null if no stage needs it.
struct StageContexts {
  std::shared_ptr<qnn::Context> backend, cpu;
  // For a model that passes the limit of one context: by name, the graphs that are not in `backend`.
  std::map<std::string, std::shared_ptr<qnn::Context>> further = {};

  const std::shared_ptr<qnn::Context>& Of(const Stage& stage) const {
    const auto found = further.find(stage.ports.name);
    return stage.on_cpu ? cpu : found != further.end() ? found->second : backend;
  }
};

void Put(ByteWriter& out, const qnn::GraphPorts& ports);
void Put(ByteWriter& out, const Program& program);
// These throw InvalidBinary unless what they read is safe to run.
qnn::GraphPorts GetPorts(ByteReader& in);
// `version` is that of the context model's metadata.
Program GetProgram(ByteReader& in, uint64_t version);

// These write and read a list as its length and then its items.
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

// "input_ids=1x128, mask=1x128", and "rate=[16000]" for a value that is compiled in.
std::string DescribeShapes(const std::vector<std::string>& names, const InputSpecs& inputs);

}  // namespace hb
