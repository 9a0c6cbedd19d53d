#include "backends/cpu/ops/common/elementwise_program.h"

#include <cmath>

#include "backends/cpu/plan/copy.h"
#include "ir/elements.h"
#include "ir/op_table.h"

namespace hb::cpu {
namespace {

using enum Op;

constexpr int64_t kPiece = 512;
// A slot holds an input or the result of an instruction. A quantized node takes a second instruction, which rounds.
constexpr size_t kMaxSlots = kMaxProgramInputs + 2 * kMaxProgramNodes;

// Each field has an array of its own. Compilers copy a whole Block with one wide load, which stalls if the fields have
// just been stored one by one, and on a short row that costs as much as the instruction's work.
struct Slots {
  void* data[kMaxSlots];
  int64_t row_strides[kMaxSlots], column_strides[kMaxSlots];
  size_t count = 0;

  Block operator[](size_t i) const { return {data[i], row_strides[i], column_strides[i]}; }
  void Add(const Block& block) {
    data[count] = block.data;
    row_strides[count] = block.row_stride;
    column_strides[count++] = block.column_stride;
  }
};

bool IsFloat32OrNarrowQuantized(Value value) {
  if (!value.quant()) return value.dtype() == DType::kFloat32;
  return !value.quant()->per_axis() && SizeOf(value.dtype()) <= 2;
}

bool IsBool(Value value) { return value.dtype() == DType::kBool; }

ElementFormat FormatOf(Value value) {
  if (!value.quant()) return {value.dtype()};
  return {value.dtype(), value.quant()->scale(), static_cast<float>(value.quant()->zero_point())};
}

ElementwiseFormula FormulaOf(Value node) {
  if (node.is(kRelu)) return {kClip, {.low = 0}};
  if (node.is(kElu)) return {.op = kElu, .alpha = static_cast<float>(node.attrs().Real(AttrKey::kAlpha))};
  if (!node.is(kClip)) return {Has(node.op(), kDeclaresType) ? kCast : node.op()};
  return {kClip,
          {static_cast<float>(node.attrs().Real(AttrKey::kMinValue)),
           static_cast<float>(node.attrs().Real(AttrKey::kMaxValue))}};
}

// Whether `product` is `gate`, a Sigmoid, times that Sigmoid's operand, with no rounding to levels.
bool IsSilu(Value product, Value gate) {
  if (!product.is(kMul) || !gate.is(kSigmoid) || product.quant() || gate.quant()) return false;
  const int side = product.input(0) == gate ? 0 : 1;
  return product.input(side) == gate && product.input(1 - side) == gate.input(0);
}

// Computes the primitives for which FloatKernels::map has no vector form.
float ScalarFormula(Op op, float x, float y) {
  switch (op) {
    // clang-format off
    case kAsin: return std::asin(x);
    case kFmod: return std::fmod(x, y);
    default: return std::pow(x, y);
      // clang-format on
  }
}

float& At(const Block& block, int64_t row, int64_t column) {
  return static_cast<float*>(block.data)[row * block.row_stride + column * block.column_stride];
}

Block Shifted(const Block& block, DType dtype, int64_t row, int64_t column) {
  const int64_t size = dtype == DType::kFloat32 ? sizeof(float) : SizeOf(dtype);
  return {static_cast<std::byte*>(block.data) + (row * block.row_stride + column * block.column_stride) * size,
          block.row_stride, block.column_stride};
}

// Returns `stored` as floats with a column stride of 0 or 1, which is what the kernels read. If it is not so already,
// it is converted into `floats`.
Block Load(const FloatKernels& kernels, const ElementFormat& format, Block stored, int64_t rows, int64_t columns,
           float* floats) {
  const bool in_order = stored.column_stride == 0 || stored.column_stride == 1;
  if (format.dtype == DType::kFloat32 && in_order) return stored;
  if (stored.row_stride == 0) rows = 1;
  if (stored.column_stride == 0) columns = 1;
  const Block result{floats, rows > 1 ? columns : 0, columns > 1 ? 1 : 0}, dense{floats, columns, 1};
  if (format.dtype == DType::kFloat32) {
    CopyBlock(kernels, sizeof(float), stored, dense, rows, columns);
    return result;
  }
  const int64_t size = SizeOf(format.dtype);
  uint64_t gathered[kPiece];
  const void* source = stored.data;
  if (!in_order || (rows > 1 && stored.row_stride != columns)) {
    CopyBlock(kernels, size, stored, {gathered, columns, 1}, rows, columns);
    source = gathered;
  }
  if (size <= 2) {
    kernels.load(format, source, floats, rows * columns);
  } else {
    CastElements(format.dtype, source, DType::kFloat32, floats, rows * columns);
  }
  return result;
}

}  // namespace

bool IsFusibleElementwise(Value node) {
  if (!Has(node.op(), kElementwise)) return false;
  const Value first = node.input(0);
  if (node.is(kCast) && !node.quant() && !first.quant()) {
    return node.dtype() == DType::kFloat32 || (node.dtype() == DType::kFloat16 && first.dtype() == DType::kFloat32);
  }
  const auto all = [&](auto test) {
    return std::all_of(node->inputs.begin() + node.is(kSelect), node->inputs.end(), test);
  };
  if (node.is(kNot) || node.is(kAnd) || node.is(kOr) || node.is(kXor)) return all(IsBool);
  if (node.op() >= kBitAnd && node.op() <= kShiftRight) return false;
  return all(IsFloat32OrNarrowQuantized) && (IsFloat32OrNarrowQuantized(node) || (IsBool(node) && !node.is(kCast)));
}

bool IsFusibleIntermediate(Value node) { return node.dtype() != DType::kFloat16 && IsFusibleElementwise(node); }

ElementwiseProgram::ElementwiseProgram(std::span<const Value> nodes, Values& inputs) {
  const auto index_in = [](auto& values, Value value) -> size_t {
    return std::find(values.begin(), values.end(), value) - values.begin();
  };
  std::array<int, kMaxProgramNodes> readers{};
  for (Value node : nodes) {
    for (Value input : node->inputs) {
      if (const size_t i = index_in(nodes, input); i < nodes.size()) {
        ++readers[i];
      } else if (index_in(inputs, input) == inputs.size()) {
        inputs.push_back(input);
      }
    }
  }
  input_count_ = inputs.size();
  for (size_t i = 0; i < input_count_; ++i) input_formats_[i] = FormatOf(inputs[i]);
  output_format_ = FormatOf(nodes.back());

  std::array<uint8_t, kMaxProgramNodes> slots{}, temporaries{};
  instructions_.reserve(nodes.size());
  for (size_t n = 0; n < nodes.size(); ++n) {
    const Value node = nodes[n];
    if (n > 0 && readers[n - 1] == 1 && IsSilu(node, nodes[n - 1])) {
      instructions_.back().formula.gates = true;
      slots[n] = slots[n - 1];
      temporaries[n] = temporaries[n - 1];
      continue;
    }
    Instruction instruction{FormulaOf(node), {}, static_cast<uint8_t>(n)};
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const size_t source = index_in(nodes, node.input(i));
      instruction.operands[i] = source < n ? slots[source] : index_in(inputs, node.input(i));
      if (source < n && --readers[source] == 0) instruction.temporary = temporaries[source];
    }
    temporaries[n] = instruction.temporary;
    instructions_.push_back(instruction);
    slots[n] = input_count_ + instructions_.size() - 1;
    if (node.quant() && n + 1 < nodes.size()) {
      instructions_.push_back({{kConvert, {}, FormatOf(node)}, {slots[n]++}, temporaries[n]});
    }
  }
}

void ElementwiseProgram::Run(const FloatKernels& kernels, const Block* inputs, const Block& output, int64_t rows,
                             int64_t columns) const {
  const bool transposes =
      std::any_of(inputs, inputs + input_count_, [](const Block& in) { return in.column_stride > 1; });
  // A lone instruction on floats has nothing to keep in the cache, so it takes the whole block at once.
  if (instructions_.size() == 1 && input_count_ == 1 && input_formats_[0].dtype == DType::kFloat32 &&
      output_format_.dtype == DType::kFloat32 && inputs[0].column_stride == 1) {
    const Block operands[] = {inputs[0], inputs[0], inputs[0]};
    if (kernels.map(instructions_[0].formula, operands, output, rows, columns)) return;
  }
  if (!transposes && rows * columns <= kPiece) return RunPiece(kernels, inputs, output, rows, columns);
  const int64_t piece_columns = std::min(columns, transposes && rows > 1 ? 32 : kPiece),
                piece_rows = kPiece / piece_columns;
  Blocks pieces;
  for (int64_t row = 0; row < rows; row += piece_rows) {
    for (int64_t column = 0; column < columns; column += piece_columns) {
      for (size_t i = 0; i < input_count_; ++i) pieces[i] = Shifted(inputs[i], input_formats_[i].dtype, row, column);
      RunPiece(kernels, pieces.data(), Shifted(output, output_format_.dtype, row, column),
               std::min(piece_rows, rows - row), std::min(piece_columns, columns - column));
    }
  }
}

void ElementwiseProgram::RunPiece(const FloatKernels& kernels, const Block* inputs, const Block& output, int64_t rows,
                                  int64_t columns) const {
  alignas(64) float loaded[kMaxProgramInputs][kPiece], temporaries[kMaxProgramNodes][kPiece];
  Slots slots;
  for (size_t i = 0; i < input_count_; ++i) {
    slots.Add(Load(kernels, input_formats_[i], inputs[i], rows, columns, loaded[i]));
  }
  const bool narrows = output_format_.dtype != DType::kFloat32;
  for (const Instruction& step : instructions_) {
    const Block operands[] = {slots[step.operands[0]], slots[step.operands[1]], slots[step.operands[2]]};
    const bool is_last = &step == &instructions_.back();
    Block result = is_last && !narrows ? output : Block{temporaries[step.temporary], columns, 1};
    if (is_last && narrows && step.formula.op == kCast && operands[0].column_stride == 1) {
      result = operands[0];
    } else if (!kernels.map(step.formula, operands, result, rows, columns)) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < columns; ++j) {
          At(result, i, j) = ScalarFormula(step.formula.op, At(operands[0], i, j), At(operands[1], i, j));
        }
      }
    }
    slots.Add(result);
  }
  if (!narrows) return;
  const Block floats = slots[slots.count - 1];
  if (floats.row_stride == columns && output.row_stride == columns) columns *= std::exchange(rows, 1);
  for (int64_t i = 0; i < rows; ++i) {
    kernels.store(output_format_, &At(floats, i, 0), Shifted(output, output_format_.dtype, i, 0).data, columns);
  }
}

}  // namespace hb::cpu
