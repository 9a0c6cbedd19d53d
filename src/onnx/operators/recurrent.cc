// RNN, GRU and LSTM. The inputs of all steps are projected in one matmul, so each step computes only the recurrence.
#include <cctype>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/repeat.h"

namespace hb::onnx {
namespace {

struct Activation {
  std::string name;
  std::vector<float> parameters;
};

// One direction of a layer.
struct Layer {
  int64_t width;
  Value recurrence, recurrent_bias;  // [gates * width, width], and [gates * width] or null
  Value peepholes;                   // of an LSTM; may be null
  std::vector<Activation> activations;
  double clip;
  bool variant;  // linear_before_reset for a GRU, input_forget for an LSTM

  Value Gate(Value all, int64_t first, int64_t count = 1) const {
    return Slice(all, -1, first * width, (first + count) * width);
  }
  Value Recur(Value hidden, int64_t first, int64_t count) const {
    return Project(hidden, Slice(recurrence, 0, first * width, (first + count) * width),
                   recurrent_bias ? Gate(recurrent_bias, first, count) : Value(), false, true);
  }
  Value Apply(size_t which, Value x) const {
    return Activate(x, activations[which].name, activations[which].parameters);
  }
  // Applies an activation after the operator's `clip`.
  Value Fire(size_t which, Value x) const { return Apply(which, Clip(x, -clip, clip)); }
};

// Computes the next states from one step's projected input. The hidden state is the first of the states.
using Step = Values (*)(const Layer& layer, Value input, const Values& state);

Values PlainStep(const Layer& layer, Value input, const Values& state) {
  return {layer.Fire(0, input + layer.Recur(state[0], 0, 1))};
}

Values GruStep(const Layer& layer, Value input, const Values& state) {
  Value hidden = state[0], gates = layer.Gate(input, 0, 2) + layer.Recur(hidden, 0, 2);
  // HTP computes a sigmoid straight after a matmul with too few bits for 1 - update. So the gates are sliced apart
  // first, and each gets its own sigmoid.
  Value update = layer.Fire(0, layer.Gate(gates, 0)), reset = layer.Fire(0, layer.Gate(gates, 1));
  Value recalled = layer.variant ? layer.Recur(hidden, 2, 1) * reset : layer.Recur(hidden * reset, 2, 1);
  Value candidate = layer.Fire(1, layer.Gate(input, 2) + recalled);
  return {(1 - update) * candidate + update * hidden};
}

// The gates are stored as input, output, forget, cell.
Values LstmStep(const Layer& layer, Value input, const Values& state) {
  Value all = input + layer.Recur(state[0], 0, 4);
  const auto gate = [&](int64_t which, Value cell) {
    return layer.Fire(
        0, Plus(layer.Gate(all, which), layer.peepholes ? cell * layer.Gate(layer.peepholes, which) : Value()));
  };
  Value admit = gate(0, state[1]), keep = layer.variant ? 1 - admit : gate(2, state[1]);
  Value cell = keep * state[1] + admit * layer.Fire(1, layer.Gate(all, 3));
  return {gate(1, cell) * layer.Apply(2, cell), cell};
}

// What differs between RNN, GRU and LSTM. `variant` names the attribute behind Layer::variant.
struct Cell {
  Step step;
  int64_t gates;
  size_t states;
  std::vector<std::string> usual_activations;
  std::string_view variant;
};

// Each activation takes from the lists of alphas and betas only what it needs.
std::vector<Activation> ReadActivations(Import& op, const Cell& cell, size_t directions) {
  std::vector<std::string> names = op.Texts("activations");
  const size_t count = directions * cell.usual_activations.size();
  if (names.empty()) {
    for (size_t i = 0; i < count; ++i) names.push_back(cell.usual_activations[i % cell.usual_activations.size()]);
  }
  Require(names.size() >= count, "it needs {} activations, not {}", count, names.size());
  const std::vector<float> alphas = op.Reals("activation_alpha"), betas = op.Reals("activation_beta");
  std::vector<Activation> activations;
  for (size_t alpha = 0, beta = 0; std::string & name : names) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const bool takes_both = name == "affine" || name == "scaledtanh" || name == "hardsigmoid";
    const bool takes_alpha = takes_both || name == "leakyrelu" || name == "thresholdedrelu" || name == "elu";
    std::vector<float> parameters;
    if (takes_alpha && alpha < alphas.size()) parameters.push_back(alphas[alpha++]);
    if (takes_both && beta < betas.size()) {
      if (parameters.empty()) Refuse("its activation {} has a beta but no alpha", name);
      parameters.push_back(betas[beta++]);
    }
    activations.push_back({name, std::move(parameters)});
  }
  return activations;
}

// The hidden state after every step, [steps, batch, width], and then the last states.
Values RunLayer(Import& op, const Cell& cell, const Layer& layer, Value inputs, Values state, Value lengths,
                bool backwards) {
  const int64_t steps = inputs.dim(0);
  const auto round = [&](Value number, const Values& arguments) {
    const Values before(arguments.begin(), arguments.end() - 1);
    Values next = cell.step(layer, arguments.back(), before);
    next.push_back(next[0]);
    if (!lengths) return RoundResult{next};
    Value running = Greater(lengths, Cast(backwards ? (steps - 1) - number : number, lengths.dtype()));
    for (size_t i = 0; i < before.size(); ++i) next[i] = Select(running, next[i], before[i]);
    next.back() = Select(running, next.back(), 0);
    return RoundResult{next};
  };
  Value outputs = Slice(Unsqueeze(state[0], 0), 0, 0, 0);
  if (steps > 0) {
    state = Repeat(op, {steps, state, {{inputs, {0, backwards}}}, {{0, backwards}}, round});
    outputs = state.back();
    state.pop_back();
  }
  // As in ONNX Runtime, an empty sequence ends in zeros.
  for (Value& last : state) last = lengths ? Select(Greater(lengths, 0), last, 0) : last;
  state.insert(state.begin(), outputs);
  return state;
}

Values Recurrence(Import& op, const Cell& cell) {
  const bool batch_first = op.Flag("layout");
  const auto batch_second = [&](Value x) {
    RequireRank(x, 3);
    return batch_first ? MoveAxis(x, 0, 1) : x;
  };
  const int direction = op.Choice("direction", {"forward", "reverse", "bidirectional"});
  Value x = batch_second(op.Input(0)), recurrence = op.Input(2);
  const int64_t directions = direction == 2 ? 2 : 1,
                width = Size(op.Int("hidden_size", recurrence.dim(-1)), 1, "hidden_size");
  const int64_t rows = cell.gates * width, batch = x.dim(1);
  RequireShape(op.RawInput(1), {directions, rows, x.dim(2)});
  RequireShape(recurrence, {directions, rows, width});
  if (op.HasInput(3)) RequireShape(op.RawInput(3), {directions, 2 * rows});
  const std::vector<Activation> activations = ReadActivations(op, cell, directions);
  const size_t each = cell.usual_activations.size();
  Value lengths = op.HasInput(4) ? Reshape(op.Input(4), {batch, 1}) : Value();
  std::vector<Values> results(1 + cell.states);
  for (int64_t d = 0; d < directions; ++d) {
    const auto own = [&](size_t i) { return op.HasInput(i) ? Take(Folded(op.Input(i)), 0, d) : Value(); };
    Value bias = own(3);
    const Layer layer{width,
                      own(2),
                      bias ? Slice(bias, 0, rows, 2 * rows) : Value(),
                      own(7),
                      {activations.begin() + d * each, activations.begin() + (d + 1) * each},
                      op.Real("clip", kInfinity),
                      op.Flag(cell.variant)};
    Values state;
    for (size_t i = 5; i < 5 + cell.states; ++i) {
      state.push_back(op.HasInput(i) ? Take(batch_second(op.Input(i)), 0, d)
                                     : Full(op.graph(), {x.dtype(), {batch, width}}, 0));
      RequireShape(state.back(), {batch, width});
    }
    Value inputs = Project(x, own(1), bias ? Slice(bias, 0, 0, rows) : Value(), false, true);
    const Values outputs = RunLayer(op, cell, layer, inputs, state, lengths, direction == 1 || d == 1);
    for (size_t i = 0; i < results.size(); ++i) results[i].push_back(outputs[i]);
  }
  Values outputs;
  for (Values& parts : results) {
    Value joined = Stack(std::move(parts), -3);
    outputs.push_back(batch_first ? MoveAxis(joined, -2, 0) : joined);
  }
  return outputs;
}

Values Rnn(Import& op) { return Recurrence(op, {PlainStep, 1, 1, {"tanh"}}); }
Values Gru(Import& op) { return Recurrence(op, {GruStep, 3, 1, {"sigmoid", "tanh"}, "linear_before_reset"}); }
Values Lstm(Import& op) { return Recurrence(op, {LstmStep, 4, 2, {"sigmoid", "tanh", "tanh"}, "input_forget"}); }

}  // namespace

Rows RecurrentRows() {
  return {
      {"GRU", 7, Gru},
      {"LSTM", 7, Lstm},
      {"RNN", 7, Rnn},
  };
}

}  // namespace hb::onnx
