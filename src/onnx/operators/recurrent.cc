// RNN, GRU and LSTM. The inputs of all steps are projected in one matmul, so each step computes only the recurrence.
#include <cctype>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/repeat.h"

namespace hb::onnx {
namespace {

struct Activation {
  std::string name;
  std::vector<float> parameters;
};

// `x` rounded to 255 steps over its own range, as QuantizeDynamically does, in a third of the nodes. The zero point
// cancels, and its clamps act only at a tie. The bounds keep the span and its inverse normal numbers in fp16.
Value RoundedTo8Bits(Value x) {
  const Ints axes = Iota(0, x.rank());
  Value span = Relu(Reduce(Op::kReduceMax, x, axes)) - Min(Reduce(Op::kReduceMin, x, axes), 0);
  span = Clip(span, 0x1p-13, 0x1p13);
  return Round(x / span * 255) * (1.0 / 255) * span;
}

// The weights of one direction, for its input or for its hidden state.
struct Weights {
  Value matrix;         // floats [gates * width, depth]; with a scale, int32 levels [depth, gates * width]
  Value scale;          // one number, or one for each column; may be null
  Value bias;           // [gates * width]; may be null
  bool rounds = false;  // a float matrix stands for one with a scale

  // The outputs from `begin` to `end` for `x`. With a scale, `x` is first quantized by its own range. That
  // rounding is part of the model: without it, a trained speaker embedding moves by 40%.
  Value Apply(Value x, int64_t begin, int64_t end) const {
    Value offsets = bias ? Slice(bias, 0, begin, end) : Value();
    if (!scale) return Project(rounds ? RoundedTo8Bits(x) : x, Slice(matrix, 0, begin, end), offsets, false, true);
    if (x.count() == 0) return Full(x.graph(), {x.dtype(), With(x.shape(), x.rank() - 1, end - begin)}, 0);
    const DynamicallyQuantized levels = QuantizeDynamically(x);
    Value sums = MatMul(Cast(levels.steps, DType::kInt32), matrix);
    return Plus(Slice(Cast(sums, DType::kFloat32) * (levels.scale * scale), -1, begin, end), offsets);
  }
};

// One direction of a layer.
struct Layer {
  int64_t width;
  Weights recurrence;
  Value peepholes;  // of an LSTM; may be null
  std::vector<Activation> activations;
  double clip;
  bool variant;           // linear_before_reset for a GRU, input_forget for an LSTM
  Value reset_bias = {};  // the part of a GRU's bias that its reset gate acts on; may be null
  Weights joined = {};    // if set, the steps get their inputs unprojected, and multiply them and the state by this

  Value Gate(Value all, int64_t first, int64_t count = 1) const {
    return Slice(all, -1, first * width, (first + count) * width);
  }
  Value Recur(Value hidden, int64_t first, int64_t count) const {
    return recurrence.Apply(hidden, first * width, (first + count) * width);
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
  Value hidden = state[0], products = layer.Recur(hidden, 0, layer.variant ? 3 : 2);
  Value gates = layer.Gate(input, 0, 2) + layer.Gate(products, 0, 2);
  // HTP computes a sigmoid straight after a matmul with too few bits for 1 - update. So unless the product was sliced
  // already, the gates are sliced apart first, and each gets its own sigmoid.
  if (layer.variant) gates = layer.Fire(0, gates);
  const auto gate = [&](int64_t which) {
    return layer.variant ? layer.Gate(gates, which) : layer.Fire(0, layer.Gate(gates, which));
  };
  Value update = gate(0), reset = gate(1);
  Value recalled =
      layer.variant ? Plus(layer.Gate(products, 2), layer.reset_bias) * reset : layer.Recur(hidden * reset, 2, 1);
  Value candidate = layer.Fire(1, layer.Gate(input, 2) + recalled);
  return {(1 - update) * candidate + update * hidden};
}

// The gates are stored as input, output, forget, cell.
Values LstmStep(const Layer& layer, Value input, const Values& state) {
  Value all = layer.joined.matrix
                  ? Project(Concat({input, state[0]}, -1), layer.joined.matrix, layer.joined.bias, false, true)
                  : input + layer.Recur(state[0], 0, 4);
  // Each node costs the NPU more than its few elements do, so the gates share one activation where they can.
  Value gates = layer.peepholes ? Value() : layer.Fire(0, layer.Gate(all, 0, 3));
  const auto gate = [&](int64_t which, Value cell) {
    if (gates) return layer.Gate(gates, which);
    return layer.Fire(0, layer.Gate(all, which) + cell * layer.Gate(layer.peepholes, which));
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
  bool is_quantized = false;  // the weights are transposed 8-bit integers, with their encodings from input 8 on
};

// The weights at input 1 or 2, for one direction, with no bias. `rows` is the number of their outputs.
Weights ReadWeights(const Import& op, const Cell& cell, size_t input, int64_t direction, int64_t rows) {
  const auto own = [&](size_t i) { return Take(Folded(op.Input(i)), 0, direction); };
  if (!cell.is_quantized) return {own(input)};
  const size_t encoding = input == 1 ? 8 : 10;
  for (const size_t i : {encoding, encoding + 1}) {
    const int64_t directions = op.RawInput(input).dim(0);
    RequireShape(op.RawInput(i), op.RawInput(i).rank() == 1 ? Shape{directions} : Shape{directions, rows});
  }
  Value levels = Centered(own(input), {{}, own(encoding + 1), -1});
  if (input == 1 || op.dialect() == Dialect::kOwnCpu) return {levels, own(encoding)};
  // The other backends unroll the steps, so each should have few nodes.
  return {Transpose(Cast(levels, DType::kFloat32) * own(encoding), {1, 0}), {}, {}, true};
}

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
  RequireRank(recurrence, 3);
  const int64_t directions = direction == 2 ? 2 : 1,
                width = Size(op.Int("hidden_size", recurrence.dim(cell.is_quantized ? 1 : 2)), 1, "hidden_size");
  const int64_t rows = cell.gates * width, batch = x.dim(1);
  const Ints layout = cell.is_quantized ? Ints{0, 2, 1} : Ints{0, 1, 2};
  RequireShape(op.RawInput(1), Permute({directions, rows, x.dim(2)}, layout));
  RequireShape(recurrence, Permute({directions, rows, width}, layout));
  if (op.HasInput(3)) RequireShape(op.RawInput(3), {directions, 2 * rows});
  const std::vector<Activation> activations = ReadActivations(op, cell, directions);
  const size_t each = cell.usual_activations.size();
  Value lengths = op.HasInput(4) ? Reshape(op.Input(4), {batch, 1}) : Value();
  if (cell.is_quantized && lengths && x.count() > 0) {
    // The steps that no sequence reaches do not count in the input's range.
    Value longest = Cast(Reduce(Op::kReduceMax, lengths, {0}), DType::kInt32);
    x = Select(Less(Ramp(op.graph(), x.dim(0), 0, 3), longest), x, 0);
  }
  std::vector<Values> results(1 + cell.states);
  for (int64_t d = 0; d < directions; ++d) {
    Layer layer{width,
                ReadWeights(op, cell, 2, d, rows),
                op.HasInput(7) ? Take(Folded(op.Input(7)), 0, d) : Value(),
                {activations.begin() + d * each, activations.begin() + (d + 1) * each},
                op.Real("clip", kInfinity),
                op.Flag(cell.variant)};
    Values state;
    for (size_t i = 5; i < 5 + cell.states; ++i) {
      state.push_back(op.HasInput(i) ? Take(batch_second(op.Input(i)), 0, d)
                                     : Full(op.graph(), {x.dtype(), {batch, width}}, 0));
      RequireShape(state.back(), {batch, width});
    }
    // Steps that are quantized as a stack of single rows take HTP's compiler many times as long as one matrix.
    Value steps = cell.is_quantized ? Reshape(x, {x.dim(0) * batch, x.dim(2)}) : x;
    Weights entry = ReadWeights(op, cell, 1, d, rows);
    if (op.HasInput(3)) {
      // A bias in the product of each step makes the time of HTP's compiler grow with the square of the steps, so both
      // biases are added to the input, as far as no gate acts on them.
      Value biases = Take(Folded(op.Input(3)), 0, d);
      const int64_t gated = cell.step == GruStep && layer.variant ? width : 0;
      entry.bias = Slice(biases, 0, 0, rows) + PadAxis(Slice(biases, 0, rows, 2 * rows - gated), 0, 0, gated);
      if (gated > 0) layer.reset_bias = Slice(biases, 0, 2 * rows - gated, 2 * rows);
    }
    // On the NPU, cutting a batch's step out of one large product costs more than multiplying the step's own input.
    if (cell.step == LstmStep && !cell.is_quantized && batch > 1 && PrefersWholeOperators(op)) {
      layer.joined = {Concat({entry.matrix, layer.recurrence.matrix}, 1), {}, entry.bias};
    }
    Value inputs = layer.joined.matrix ? x : Reshape(entry.Apply(steps, 0, rows), {x.dim(0), batch, rows});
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
template <bool kIsQuantized>
Values Lstm(Import& op) {
  return Recurrence(op, {LstmStep, 4, 2, {"sigmoid", "tanh", "tanh"}, "input_forget", kIsQuantized});
}

}  // namespace

Rows RecurrentRows() {
  return {
      {"GRU", 7, Gru},
      {"LSTM", 7, Lstm<false>},
      {"RNN", 7, Rnn},
      {"com.microsoft.DynamicQuantizeLSTM", 1, Lstm<true>},
  };
}

}  // namespace hb::onnx
