// Fourier transforms, as one matmul with a constant matrix. The last axis holds the real and imaginary parts.
#include <numbers>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

// The matrix grows with the square of the length.
constexpr int64_t kMaxLength = 2048;

struct Transform {
  int64_t length;
  bool inverse, one_sided;
};

// The transform's matrix, with a row for each part of each sample and a column for each part of each result. `parts` is
// 1 for real samples and 2 for complex ones.
Value Basis(Graph& graph, const Transform& transform, int64_t samples, int64_t parts, DType dtype) {
  const auto [length, inverse, one_sided] = transform;
  const int64_t results = one_sided && !inverse ? length / 2 + 1 : length;
  Value sample = Ramp(graph, samples, 0, 2), turns = Binary(Op::kFmod, sample * Arange(graph, results), length);
  Value angles = Cast(Arange(graph, length), DType::kFloat64) * ((inverse ? 2 : -2) * std::numbers::pi / length);
  const auto table = [&](Op op) { return Gather(Cast(Make(op, {angles}), dtype), turns, 0); };
  Value cosines = table(Op::kCos), sines = table(Op::kSin);
  Values rows{Stack({cosines, sines}, -1), Stack({-sines, cosines}, -1)};
  rows.resize(parts);
  Value basis = inverse ? Stack(rows, 1) / length : Stack(rows, 1);
  if (inverse && one_sided) {
    // A one-sided spectrum omits the mirrored frequencies, so each counts twice unless it is its own mirror.
    Value counts = Select(Equal(Binary(Op::kFmod, sample * 2, length), 0), Scalar(basis, 1), 2);
    basis = Slice(basis, 3, 0, 1) * Along(counts, 0, 4);
  }
  return Reshape(basis, {samples * parts, results * basis.dim(3)});
}

void CheckLength(int64_t length) {
  if (length > kMaxLength)
    Refuse(RefusalKind::kTooLarge, "a length of {} is above the limit of {}", length, kMaxLength);
}

// Transforms `x` along its last axis but one.
Value Apply(Value x, const Transform& transform) {
  const bool to_real = transform.inverse && transform.one_sided;
  Require(x.dim(-1) == 1 || x.dim(-1) == 2, "the last axis must have size 1 or 2, not {}", x.dim(-1));
  CheckLength(transform.length);
  const int64_t samples = std::min(x.dim(-2), to_real ? transform.length / 2 + 1 : transform.length);
  const Shape batch = Part(x.shape(), 0, x.rank() - 2);
  Value y = MatMul(Reshape(Slice(x, -2, 0, samples), {Product(batch), samples * x.dim(-1)}),
                   Cast(Basis(x.graph(), transform, samples, x.dim(-1), WorkingType(x)), x.dtype()));
  return Reshape(y, Join(batch, to_real ? Shape{y.dim(1), 1} : Shape{y.dim(1) / 2, 2}));
}

// The declared size of an axis, which must be static. A length that is first known at run time could exceed the limit
// when it is too late to leave the node to ONNX Runtime.
int64_t StaticSize(const ValueInfo& info, int64_t axis) {
  const int64_t rank = info.dims ? std::ssize(*info.dims) : 0;
  if (axis < 0) axis += rank;
  if (axis < 0 || axis >= rank || (*info.dims)[axis].size < 0) Refuse("the length of its transform must be static");
  return (*info.dims)[axis].size;
}

int64_t DftAxis(Import& op) { return op.HasInput(2) ? op.ConstantInt(2) : op.Int("axis", op.version() < 20 ? 1 : -2); }

void CheckDft(Import& op) {
  if (op.HasInput(1) && op.InputInfo(1).constant) return CheckLength(op.ConstantInt(1));
  if (op.HasInput(2) && !op.InputInfo(2).constant) Refuse("its axis must be static");
  // A one-sided spectrum has half the length.
  const bool is_half = op.Flag("onesided") && op.Flag("inverse") != op.HasInput(1);
  const int64_t size = StaticSize(op.HasInput(1) ? op.OutputInfo(0) : op.InputInfo(0), DftAxis(op));
  CheckLength(is_half ? 2 * (size - 1) : size);
}

void CheckStft(Import& op) {
  if (op.HasInput(3) && op.InputInfo(3).constant) return CheckLength(op.ConstantInt(3));
  if (op.HasInput(2)) return CheckLength(StaticSize(op.InputInfo(2), 0));
  CheckLength(StaticSize(op.InputInfo(0), 1));
}

Value Dft(Import& op) {
  Value x = op.Input(0);
  RequireRank(x, 2, kMaxRank);
  const int axis = NormalizeAxis(DftAxis(op), x.rank());
  Require(axis < x.rank() - 1, "the last axis holds the parts of complex numbers");
  const bool inverse = op.Flag("inverse"), one_sided = op.Flag("onesided");
  int64_t length = op.HasInput(1) ? op.ConstantInt(1) : x.dim(axis);
  if (!op.HasInput(1) && inverse && one_sided) length = 2 * (length - 1);
  return MoveAxis(Apply(MoveAxis(x, axis, -2), {Size(length, 1, "dft_length"), inverse, one_sided}), -2, axis);
}

Value Stft(Import& op) {
  Value x = op.Input(0);
  RequireRank(x, 2, 3);
  if (x.rank() == 2) x = Unsqueeze(x, 2);
  const int64_t step = Size(op.ConstantInt(1), 1, "frame_step");
  const int64_t length = op.HasInput(3) ? op.ConstantInt(3) : op.HasInput(2) ? op.RawInput(2).dim(0) : x.dim(1);
  Require(length > 0 && length <= x.dim(1), "a frame of {} does not fit a signal of {}", length, x.dim(1));
  Value places = Ramp(op.graph(), (x.dim(1) - length) / step + 1, 0, 2) * step + Arange(op.graph(), length);
  Value frames = Gather(x, places, 1);
  if (op.HasInput(2)) frames = frames * Reshape(op.Input(2), {length, 1});
  return Apply(frames, {length, false, op.Flag("onesided", true)});
}

}  // namespace

Rows FourierRows() {
  return {
      {"DFT", 17, Dft, {1, 2}, "a static length of up to 2,048", CheckDft},
      {"STFT", 17, Stft, {1, 3}, "static frames of up to 2,048", CheckStft},
  };
}

}  // namespace hb::onnx
