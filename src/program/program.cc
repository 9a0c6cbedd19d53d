#include "program/program.h"

#include <fmt/ranges.h>

#include "ir/elements.h"
#include "ir/serialize.h"

namespace hb {
namespace {

void Verify(const Program& program) {
  const auto expect = [](bool holds) {
    if (!holds) Fail<InvalidBinary>("its description of a graph's inputs and outputs is inconsistent");
  };
  std::map<int, int64_t> counts;  // of the slots that hold something so far
  for (const InputSpec& input : program.inputs) {
    expect(!input.value || input.value->size() == input.type.bytes());
    counts.emplace(counts.size(), input.type.count());
  }
  const auto holds = [&](int slot, const TensorType& type) {
    return counts.contains(slot) && counts[slot] == type.count();
  };
  for (const Stage& stage : program.stages) {
    for (const qnn::Port& port : stage.ports.inputs) expect(holds(port.index, port.type));
    for (const qnn::Port& port : stage.ports.outputs) {
      expect(port.index >= 0 && port.index < program.slot_count &&
             counts.emplace(port.index, port.type.count()).second);
    }
  }
  expect(counts.size() == program.slot_count);
  for (const ProgramOutput& output : program.outputs) {
    expect(output.slot < 0 ? output.constant.size() == output.type.bytes() : holds(output.slot, output.type));
  }
  for (const auto& [slot, check] : program.guards) {
    expect(counts.contains(slot) && check.first >= 0 && check.first < check.stride && counts[slot] % check.stride == 0);
  }
}

}  // namespace

void PutTexts(ByteWriter& out, const std::vector<std::string>& texts) {
  PutEach(out, texts, [&](const std::string& text) { out.PutText(text); });
}

std::vector<std::string> GetTexts(ByteReader& in) {
  return GetEach(in, [&] { return in.GetText(); });
}

void Put(ByteWriter& out, const qnn::GraphPorts& ports) {
  out.PutText(ports.name);
  for (const auto* list : {&ports.inputs, &ports.outputs}) {
    PutEach(out, *list, [&](const qnn::Port& port) {
      out.PutText(port.name);
      Put(out, port.type);
      out.Put(port.id);
      out.Put<int32_t>(port.index);
    });
  }
}

qnn::GraphPorts GetPorts(ByteReader& in) {
  const auto port = [&] { return qnn::Port{in.GetText(), GetType(in), in.Get<uint32_t>(), in.Get<int32_t>()}; };
  return {in.GetText(), GetEach(in, port), GetEach(in, port)};
}

void Put(ByteWriter& out, const Program& program) {
  PutEach(out, program.inputs, [&](const InputSpec& input) {
    Put(out, input.type);
    out.Put<uint8_t>(input.value.has_value());
    if (input.value) out.PutText(*input.value);
  });
  PutEach(out, program.outputs, [&](const ProgramOutput& output) {
    Put(out, output.type);
    out.Put<int32_t>(output.slot);
    out.PutText(output.constant);
  });
  PutEach(out, program.stages, [&](const Stage& stage) {
    out.Put<uint8_t>(stage.on_cpu);
    Put(out, stage.ports);
    PutTexts(out, stage.sources);
    out.PutText(stage.largest_tensors);
  });
  out.Put<int32_t>(program.slot_count);
  out.Put<uint8_t>(program.has_only_int32);
  for (const Stage& stage : program.stages) {
    out.Put<uint8_t>(stage.is_host_part);
    out.Put(stage.work);
  }
  PutEach(out, program.guards, [&](const SlotGuard& guard) {
    const auto& [what, why, low, high, least, first, stride] = guard.check;
    out.Put(guard.slot);
    out.PutText(what);
    out.PutText(why);
    out.Put(std::array{low, high, least});
    out.Put(std::array{first, stride});
  });
}

Program GetProgram(ByteReader& in, uint64_t version) {
  Program program{
      GetEach(in,
              [&] {
                return InputSpec{GetType(in), in.Get<uint8_t>() ? std::optional(in.GetText()) : std::nullopt};
              }),
      GetEach(in,
              [&] {
                return ProgramOutput{GetType(in), in.Get<int32_t>(), in.GetText()};
              }),
      GetEach(in,
              [&] {
                return Stage{in.Get<uint8_t>() != 0, GetPorts(in), GetTexts(in), in.GetText()};
              }),
      in.Get<int32_t>(), in.Get<uint8_t>() != 0};
  for (Stage& stage : program.stages) {
    stage.is_host_part = version >= 2 && in.Get<uint8_t>() != 0;
    // Version 1 does not tell how much a stage computes, so each counts the same.
    stage.work = version >= 2 ? in.Get<Work>() : Work{.elements = 1};
  }
  if (version >= 2) {
    program.guards = GetEach(in, [&] {
      return SlotGuard{in.Get<int32_t>(),
                       {in.GetText(), in.GetText(), in.Get<double>(), in.Get<double>(), in.Get<double>(),
                        in.Get<int32_t>(), in.Get<int32_t>()}};
    });
  }
  Verify(program);
  return program;
}

std::string DescribeShapes(const std::vector<std::string>& names, const InputSpecs& inputs) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(names.size(), inputs.size()) && !names[i].starts_with(kFeedPrefix); ++i) {
    const auto& [type, bytes] = inputs[i];
    std::vector<double> values(bytes ? bytes->size() / SizeOf(type.dtype) : 0);
    if (bytes) LoadElements(type.dtype, bytes->data(), 0, 1, std::ssize(values), values.data());
    parts.push_back(bytes                ? fmt::format("{}=[{:.7g}]", names[i], fmt::join(values, ", "))
                    : type.shape.empty() ? names[i] + "=scalar"
                                         : fmt::format("{}={}", names[i], fmt::join(type.shape, "x")));
  }
  return Enumerate(parts, 6);
}

}  // namespace hb
