#include "ir/loop.h"

#include <cstring>
#include <unordered_map>

#include "ir/ops.h"
#include "ir/reference.h"
#include "ir/serialize.h"

namespace hb {
namespace {

// The type in which a value enters or leaves a body: fp16 and quantized values cross as float32.
TensorType TypeAtBoundary(const TensorType& type) {
  return type.quant || type.dtype == DType::kFloat16 ? TensorType(DType::kFloat32, type.shape) : type;
}
Value ToBoundary(Value value) {
  return value.quant() ? Dequantize(value) : Cast(value, TypeAtBoundary(value.type()).dtype);
}

// Appends `outer` to the operands, and returns what stands for it in the body.
Value PassIn(Value outer, Values& operands, Graph& body) {
  operands.push_back(ToBoundary(outer));
  Value input = body.Input(static_cast<int>(operands.size()) - 1, operands.back().type());
  return outer.quant() ? Quantize(input, outer.type()) : Cast(input, outer.dtype());
}

int64_t IndexOfInput(Value input) { return input.attrs().Int(AttrKey::kIndex); }
int64_t FirstInvariant(const Attrs& attrs) { return 1 + attrs.Int(AttrKey::kStates) + attrs.Int(AttrKey::kScanned); }

// Serializes the body and makes the kLoop node. Invariants that the body no longer reads are dropped, and its large
// constants become new invariants.
Value SealLoop(Graph& graph, Graph& body, const Values& operands, Attrs attrs) {
  constexpr int64_t kSmallConstant = 16;
  Values kept(operands.begin(), operands.begin() + FirstInvariant(attrs));
  Values passed(body.size());  // by the id of a constant
  Transform(body, [&](Value node, Values inputs) {
    if (node.is(Op::kInput) && IndexOfInput(node) >= FirstInvariant(attrs)) {
      kept.push_back(operands[IndexOfInput(node)]);
      return body.Input(static_cast<int>(kept.size()) - 1, node.type());
    }
    for (size_t i = node.is(Op::kLoop) ? 1 : 0; i < inputs.size(); ++i) {
      if (!inputs[i].is_constant() || inputs[i].count() <= kSmallConstant) continue;
      Value& input = passed[inputs[i]->id];
      if (!input) input = PassIn(graph.Const(inputs[i].type(), inputs[i]->constant), kept, body);
      inputs[i] = input;
    }
    return inputs == node->inputs ? node : body.Add(node.op(), std::move(inputs), node.attrs(), node.type());
  });
  ByteWriter out;
  WrittenConstants constants;
  Put(out, body, constants);
  kept[0] =
      graph.Const({DType::kUInt8, {std::ssize(out.bytes)}}, Constant::Of(CopyBlob(out.bytes.data(), out.bytes.size())));
  return Make(Op::kLoop, std::move(kept), std::move(attrs));
}

// Evaluates `roots`, which are nodes of `body`, with the reference kernels. `read` gives each input's bytes by its
// index.
std::vector<Blob> EvaluateRound(const Graph& body, const Values& roots, const std::function<Blob(int64_t)>& read) {
  Graph scratch;
  Values constants(body.size());
  for (Value node : body.Order(roots)) {
    Values inputs = node->inputs;
    for (Value& input : inputs) input = constants[input->id];
    Value& constant = constants[node->id];
    if (inputs.empty()) {
      constant =
          scratch.Const(node.type(), node.is_constant() ? node->constant : Constant::Of(read(IndexOfInput(node))));
    } else {
      constant = Fold(CloneWith(node, std::move(inputs)));
    }
  }
  std::vector<Blob> results;
  for (Value root : roots) {
    const Blob bytes = constants[root->id]->constant->Read();
    results.push_back(CopyBlob(bytes.data(), bytes.size));
  }
  return results;
}

}  // namespace

LoopBuilder::LoopBuilder(Graph& graph, const Values& states, const Values& scanned)
    : graph_(graph),
      first_id_(static_cast<int>(graph.size())),
      states_(std::ssize(states)),
      scanned_(std::ssize(scanned)),
      operands_(1) {
  // Loops can nest, so their arguments must not be confused with each other or with real inputs. Each is an input node
  // whose index is negative, and unique in the graph.
  const auto add = [&](TensorType type) {
    if (type.count() == 0) Refuse("an operand of the loop is empty");
    arguments.push_back(graph.Input(-1 - static_cast<int>(graph.size()), std::move(type)));
  };
  add({DType::kInt64, {}});
  for (Value state : states) add(state.type());
  for (Value whole : scanned) add({whole.type().element(), Part(whole.shape(), 1)});
  for (const Values* group : {&states, &scanned}) {
    for (Value operand : *group) operands_.push_back(ToBoundary(operand));
  }
}

std::unique_ptr<Graph> LoopBuilder::ExtractBody(const Values& results, Values& operands) const {
  for (int64_t i = 0; i < states_; ++i) {
    if (i >= std::ssize(results) || results[i].type() != arguments[1 + i].type()) Refuse("a state changes its shape");
  }
  auto body = std::make_unique<Graph>();
  Values inside(graph_.size() - first_id_);  // by id from first_id_ on; null for a node that is the same in every round
  std::unordered_map<int, Value> invariants;
  const auto varies = [&](Value value) { return value->id >= first_id_ && inside[value->id - first_id_]; };
  const auto in_body = [&](Value value) {
    if (varies(value)) return inside[value->id - first_id_];
    Value& copy = invariants[value->id];
    if (!copy) copy = value.is_constant() ? body->Const(value.type(), value->constant) : PassIn(value, operands, *body);
    return copy;
  };
  for (size_t i = 0; i < inside.size(); ++i) {
    Value node = graph_.at(first_id_ + i);
    const int64_t argument = node.is(Op::kInput) ? -1 - IndexOfInput(node) - first_id_ : -1;
    if (argument >= 0 && argument < std::ssize(arguments)) {
      // An importer may read a plain integer argument again as quantized, which takes no conversion.
      const TensorType type = node.quant() ? node.type() : TypeAtBoundary(node.type());
      inside[i] = Cast(body->Input(static_cast<int>(argument), type), node.dtype());
    } else if (std::any_of(node->inputs.begin(), node->inputs.end(), varies)) {
      Values inputs = node->inputs;
      for (Value& input : inputs) input = in_body(input);
      inside[i] = body->Add(node.op(), std::move(inputs), node.attrs(), node.type());
    }
  }
  for (Value result : results) body->outputs.push_back(ToBoundary(in_body(result)));
  return body;
}

std::optional<int64_t> LoopBuilder::CountRounds(Value goes_on, const Values& results, int64_t most) const {
  Values operands = operands_, wanted = results;
  wanted.push_back(goes_on);
  const std::unique_ptr<Graph> body = ExtractBody(wanted, operands);
  // Only the condition is evaluated, with the states that it reads, and those that they read in turn.
  Values roots{body->outputs.back()};
  Ints followed;  // the input that each further root feeds in the next round
  std::unordered_map<int64_t, Blob> known;
  for (size_t next = 0; next < roots.size(); ++next) {
    for (Value node : body->Order({roots[next]})) {
      const int64_t index = node.is(Op::kInput) ? IndexOfInput(node) : 0;
      if (index == 0 || known.contains(index)) continue;
      if (!operands[index].is_constant() || (index > states_ && index <= states_ + scanned_)) return std::nullopt;
      known[index] = operands[index]->constant->Read();
      if (index > states_) continue;
      roots.push_back(body->outputs[index - 1]);
      followed.push_back(index);
    }
  }
  for (int64_t round = 0; round < most; ++round) {
    known[0] = CopyBlob(&round, sizeof round);
    const std::vector<Blob> values = EvaluateRound(*body, roots, [&](int64_t index) { return known.at(index); });
    if (values[0].view().at(0) == 0) return round + 1;
    for (size_t i = 0; i < followed.size(); ++i) known[followed[i]] = values[1 + i];
  }
  return most;
}

Values LoopBuilder::Finish(int64_t rounds, const Values& results) const {
  if (rounds > INT32_MAX)
    Refuse(RefusalKind::kTooManyRounds, "it has {} rounds, and the limit is {}", rounds, INT32_MAX);
  Values operands = operands_, unpacked;
  const std::unique_ptr<Graph> body = ExtractBody(results, operands);
  const Attrs attrs{{AttrKey::kRounds, rounds}, {AttrKey::kStates, states_}, {AttrKey::kScanned, scanned_}};
  const Ints offsets = LoopOffsets(*body, attrs);
  Value loop = SealLoop(graph_, *body, operands, attrs);
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    const Shape shape = i < states_ ? results[i].shape() : Join({rounds}, results[i].shape());
    Value result =
        Make(Op::kLoopResult, {loop}, {{AttrKey::kShape, shape}, {AttrKey::kOffset, offsets[i] / kLoopAlignment}},
             Element{body->outputs[i].dtype()});
    unpacked.push_back(Cast(result, results[i].dtype()));
  }
  return unpacked;
}

std::unique_ptr<Graph> ReadLoopBody(const Blob& bytes) {
  // Reading a body also reads the loops inside it. The depth is limited, so that a damaged file cannot overflow the
  // stack.
  constexpr int kDeepest = 64;
  static thread_local int depth = 0;
  const std::unique_ptr<int, void (*)(int*)> level(&++depth, [](int* counter) { --*counter; });
  if (depth > kDeepest) Fail<InvalidBinary>("its loops nest deeper than {}", kDeepest);
  ByteReader in(CopyBlob(bytes.data(), bytes.size));
  ReadConstants constants;
  return GetGraph(in, constants);
}

std::unique_ptr<Graph> BodyOf(Value loop) {
  std::unique_ptr<Graph> body = ReadLoopBody(loop.input(0)->constant->Read());
  Transform(*body, [&](Value node, Values inputs) {
    if (!node.is(Op::kInput)) return inputs == node->inputs ? node : CloneWith(node, std::move(inputs));
    Value operand = loop.input(IndexOfInput(node));
    const bool is_weight = IndexOfInput(node) >= FirstInvariant(loop.attrs()) && operand.is_constant();
    return is_weight ? body->Const(node.type(), operand->constant) : node;
  });
  return body;
}

Value WithBody(Value loop, Graph& body) { return SealLoop(loop.graph(), body, loop->inputs, loop.attrs()); }

Ints LoopOffsets(const Graph& body, const Attrs& attrs) {
  Ints offsets{0};
  for (Value output : body.outputs) {
    const bool is_state = std::ssize(offsets) <= attrs.Int(AttrKey::kStates);
    const TensorType type(output.dtype(),
                          is_state ? output.shape() : Join({attrs.Int(AttrKey::kRounds)}, output.shape()));
    Verify(type);
    offsets.push_back(offsets.back() + RoundUp(type.bytes(), kLoopAlignment));
  }
  return offsets;
}

int64_t LoopResultOffset(const Call& call) {
  const int64_t units = call.attrs.Int(AttrKey::kOffset);
  if (units < 0 || units >= kMaxElements || units * kLoopAlignment + call.output.bytes() > call.inputs[0].bytes()) {
    Fail<InvalidArgument>("a result lies outside its loop's bytes");
  }
  return units * kLoopAlignment;
}

void reference::Loop(const Call& call, Inputs in, void* out) {
  const std::unique_ptr<Graph> body = ReadLoopBody(BorrowBlob(in[0], call.inputs[0].bytes()));
  const int64_t rounds = call.attrs.Int(AttrKey::kRounds), states = call.attrs.Int(AttrKey::kStates);
  const Ints offsets = LoopOffsets(*body, call.attrs);
  auto* packed = static_cast<std::byte*>(std::memset(out, 0, call.output.bytes()));
  for (int64_t round = 0; round < rounds; ++round) {
    const std::vector<Blob> results = EvaluateRound(*body, body->outputs, [&](int64_t index) {
      const size_t size = call.inputs[index].bytes();
      if (index == 0) return CopyBlob(&round, sizeof round);
      if (index <= states && round > 0) return BorrowBlob(packed + offsets[index - 1], size);
      const Blob whole = BorrowBlob(in[index], size);
      const bool is_scanned = index > states && index < FirstInvariant(call.attrs);
      return is_scanned ? whole.Part(size / rounds * round, size / rounds) : whole;
    });
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      std::copy_n(results[i].data(), results[i].size, packed + offsets[i] + (i < states ? 0 : round * results[i].size));
    }
  }
}

void reference::LoopResult(const Call& call, Inputs in, void* out) {
  std::memcpy(out, static_cast<const std::byte*>(in[0]) + LoopResultOffset(call), call.output.bytes());
}

}  // namespace hb
