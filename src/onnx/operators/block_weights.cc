#include "onnx/operators/block_weights.h"

#include "base/bytes.h"

namespace hb::onnx {
namespace {

// `levels` has a row for each output, and a byte for each weight. This packs them as BlockMatMul takes them: unsigned,
// and in whole blocks.
Value PackLevels(Value levels, int64_t bits, int64_t block) {
  const int64_t rows = levels.dim(0), depth = levels.dim(1), blocks = CeilDiv(depth, block);
  const TensorType type(DType::kUInt8, {rows, blocks, block * bits / 8});
  const unsigned shift = IsSigned(levels.dtype()) ? 1U << (bits - 1) : 0, mask = (1U << bits) - 1;
  auto pack = [=, size = type.bytes()](const std::vector<Blob>& operands) {
    auto bytes = Allocate(size);
    std::fill_n(bytes.get(), size, std::byte{0});
    const uint8_t* level = operands[0].as<uint8_t>().data();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t k = 0, bit = row * blocks * block * bits; k < depth; ++k, bit += bits) {
        bytes.get()[bit / 8] |= static_cast<std::byte>(((*level++ + shift) & mask) << bit % 8);
      }
    }
    return Blob{std::move(bytes), size};
  };
  const Digest key =
      Hash(fmt::format("packed {} {} {} {} {}", levels->constant->key().Hex(), depth, bits, block, shift));
  return levels.graph().Const(type, Constant::Lazy(key, type.bytes(), std::move(pack), {levels->constant}));
}

}  // namespace

Value TimesBlockWeights(Value x, const Import& op, size_t index, bool is_transposed) {
  // A chip without floats needs a plain matrix, which it quantizes anew.
  if (op.dialect() == Dialect::kQnnIntegers || op.RawInput(index).rank() != 2 || x.rank() == 0) return {};
  if (auto turn = op.Producer(index, "Transpose")) {
    return TimesBlockWeights(x, *turn, 0, is_transposed != (turn->List("perm", Ints{1, 0}) == Ints{1, 0}));
  }
  auto source = op.Producer(index, "DequantizeLinear");
  if (!source) return {};
  const int64_t block = source->Int("block_size", 0);
  const int summed = is_transposed ? 1 : 0;
  Value levels = source->RawInput(0), scales = source->RawInput(1);
  Value zeros = source->HasInput(2) ? source->RawInput(2) : Value();
  if (block <= 0 || block % 8 != 0 || !levels.is_constant() || !scales.is_constant() ||
      (zeros && !zeros.is_constant()) || SizeOf(levels.dtype()) != 1 || levels.count() == 0 ||
      scales.dtype() != x.dtype() || x.dim(-1) != levels.dim(summed) || block > 2 * x.dim(-1) ||
      NormalizeAxis(source->Int("axis", 1), 2) != summed ||
      scales.shape() != With(levels.shape(), summed, CeilDiv(x.dim(-1), block))) {
    return {};
  }
  const int64_t bits = source->InputInfo(0).bits ? source->InputInfo(0).bits : 8;
  zeros = BroadcastTo(zeros ? Cast(PlainIntegers(zeros), x.dtype()) : Scalar(x, 0), scales.shape());
  if (IsSigned(levels.dtype())) zeros = zeros + (1 << (bits - 1));
  const auto by_output = [&](Value matrix) { return is_transposed ? matrix : Transpose(matrix, {1, 0}); };
  return Make(Op::kBlockMatMul,
              {x, PackLevels(by_output(PlainIntegers(levels)), bits, block), by_output(scales), by_output(zeros)},
              {{AttrKey::kBits, bits}, {AttrKey::kBlockSize, block}});
}

}  // namespace hb::onnx
