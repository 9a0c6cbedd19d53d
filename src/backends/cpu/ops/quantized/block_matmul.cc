// The step for BlockMatMul. The weights stay block-quantized in memory, and the activations stay in fp32.
#include <cmath>
#include <cstring>

#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::quantized {
namespace {

// Up to kFewRows rows are multiplied one by one, straight from the quantized weights. With more, it pays to dequantize
// kPieceDepth rows of weights once, and to run the float GEMM on up to kMostBlockRows rows with them.
constexpr int64_t kFewRows = 5, kMostBlockRows = 192, kPieceDepth = 128;

struct BlockPanels {
  std::shared_ptr<std::byte> memory;
  BlockPanel first;
  int64_t panel_bytes;

  BlockPanel operator[](int64_t index) const {
    BlockPanel panel = first;
    panel.data += index * panel_bytes;
    return panel;
  }
};

// Returns the 32 bits at `index` of a block of weights. The kernels have no 2-bit form, so those are widened to 4 bits.
uint32_t WordOf(const uint8_t* block, int64_t index, int64_t bits) {
  uint32_t word = 0;
  if (bits != 2) {
    std::memcpy(&word, block + 4 * index, 4);
    return word;
  }
  for (int i = 0; i < 8; ++i) word |= (block[2 * index + i / 4] >> (i % 4 * 2) & 3U) << (4 * i);
  return word;
}

std::shared_ptr<BlockPanels> PackPanels(WeightStore& store, Value node, int64_t width) {
  const Blob quantized = node.input(1)->constant->Read(), scale_bytes = node.input(2)->constant->Read(),
             zero_bytes = node.input(3)->constant->Read();
  const std::span<const float> scales = scale_bytes.as<float>(), zeros = zero_bytes.as<float>();
  const int64_t columns = node.dim(-1), blocks = node.input(1).dim(1),
                block_size = node.attrs().Int(AttrKey::kBlockSize);
  const int64_t given_bits = node.attrs().Int(AttrKey::kBits), bits = std::max<int64_t>(given_bits, 4),
                words = block_size * bits / 32;
  const bool has_byte_zeros = std::all_of(zeros.begin(), zeros.end(), [](float zero) {
    return zero >= 0 && zero <= 255 && zero == static_cast<float>(static_cast<int>(zero));
  });
  const int64_t header_bytes = width * (has_byte_zeros ? 5 : 8), block_bytes = header_bytes + words * width * 4;
  const int64_t panel_bytes = blocks * block_bytes, panels = CeilDiv(columns, width);
  const auto memory = store.AllocatePacked(panels * panel_bytes);
  std::memset(memory.get() + (panels - 1) * panel_bytes, 0, panel_bytes);
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t j = column % width;
    std::byte* block = memory.get() + column / width * panel_bytes;
    for (int64_t i = column * blocks; i < (column + 1) * blocks; ++i, block += block_bytes) {
      SectionAt<float>(block, 0)[j] = scales[i];
      if (has_byte_zeros) {
        SectionAt<uint8_t>(block, 4 * width)[j] = static_cast<uint8_t>(zeros[i]);
      } else {
        SectionAt<float>(block, 4 * width)[j] = zeros[i];
      }
      const uint8_t* values = quantized.as<uint8_t>().data() + i * block_size * given_bits / 8;
      for (int64_t w = 0; w < words; ++w)
        SectionAt<uint32_t>(block, header_bytes)[w * width + j] = WordOf(values, w, given_bits);
    }
  }
  return std::make_shared<BlockPanels>(
      BlockPanels{memory, {memory.get(), bits, block_size, blocks, has_byte_zeros}, panel_bytes});
}

struct BlockStep {
  const RowKernels& kernels;
  std::shared_ptr<const BlockPanels> panels;
  int64_t rows, depth, columns;
  Matrix input;
  Ref bias;
  QEpilogue epilogue;

  int64_t prepared_stride() const { return panels->first.blocks * (panels->first.block_size + 1) + 16; }
  size_t scratch_bytes() const {
    return sizeof(float) * (rows <= kFewRows ? rows * prepared_stride() : (2 * kPieceDepth + kMostBlockRows) * kStrip);
  }

  // The path for few rows. It goes panel by panel, so that all rows but the first find the panel in the cache.
  void ComputeFew(const Run& run, const PostOpBuffers& buffers) const {
    constexpr int64_t kColumns = 256;
    const StridedRows<> x = run.Get(input);
    const int64_t width = kernels.block_columns, count = CeilDiv(columns, width);
    const int64_t threads = run.team.size(),
                  tasks = std::min(count, threads * std::clamp<int64_t>(count / threads / 16, 1, 16));
    run.team.For(tasks, [&](int64_t task, Worker& worker) {
      const StridedRows<> prepared{worker.Scratch(), prepared_stride()};
      if (std::exchange(worker.scratch_tag, 0) < 0) {
        for (int64_t i = 0; i < rows; ++i) kernels.prepare_row(panels->first, x[i], depth, prepared[i]);
      }
      const IndexRange share = Share(columns, tasks, task, width);
      alignas(64) float sums[kFewRows][kColumns];
      for (int64_t first = share.begin; first < share.end; first += kColumns) {
        const int64_t size = std::min(kColumns, share.end - first);
        for (int64_t j = 0; j < size; j += width) {
          for (int64_t i = 0; i < rows; ++i)
            kernels.block_dots((*panels)[(first + j) / width], prepared[i], sums[i] + j);
        }
        for (int64_t i = 0; bias && i < rows; ++i) {
          std::transform(sums[i], sums[i] + size, run.Get(bias) + first, sums[i], std::plus());
        }
        kernels.requantize({0, first, rows, size, {sums, kColumns, 1}}, epilogue.post_ops, buffers);
      }
    });
  }

  void ComputeStrip(const Run& run, IndexRange part, IndexRange strip, const PostOpBuffers& buffers,
                    float* scratch) const {
    const FloatKernels& floats = run.machine.floats;
    float *dequantized = scratch, *packed = dequantized + kPieceDepth * kStrip, *sums = packed + kPieceDepth * kStrip;
    for (int64_t k = 0; k < depth; k += kPieceDepth) {
      const int64_t count = std::min(kPieceDepth, depth - k);
      for (int64_t j = 0; j < strip.size(); j += kernels.block_columns) {
        kernels.widen_blocks((*panels)[(strip.begin + j) / kernels.block_columns], k, count, dequantized + j, kStrip);
      }
      floats.pack({dequantized, kStrip, 1}, count, strip.size(), packed);
      floats.multiply({.rows = part.size(),
                       .columns = strip.size(),
                       .depth = count,
                       .a = run.Get(input)[part.begin] + k,
                       .a_stride = input.stride,
                       .b = packed,
                       .bias = bias && k == 0 ? run.Get(bias) + strip.begin : nullptr,
                       .addend = k > 0 ? sums : nullptr,
                       .addend_stride = kStrip,
                       .c = sums,
                       .c_stride = kStrip});
    }
    kernels.requantize({part.begin, strip.begin, part.size(), strip.size(), {sums, kStrip, 1}}, epilogue.post_ops,
                       buffers);
  }

  void operator()(const Run& run) const {
    const PostOpBuffers buffers = epilogue.At(run);
    if (rows <= kFewRows) return ComputeFew(run, buffers);
    const int64_t parts = CeilDiv(rows, kMostBlockRows), strips = CeilDiv(columns, kStrip);
    run.team.For(parts * strips, [&](int64_t task, Worker& worker) {
      const int64_t first = task % strips * kStrip;
      ComputeStrip(run, Share(rows, parts, task / strips), {first, std::min(first + kStrip, columns)}, buffers,
                   worker.Scratch());
    });
  }
};

}  // namespace

bool IsBlockMatMul(Value node) {
  return node.is(Op::kBlockMatMul) && node.type().element() == Element{} &&
         node.input(0).type().element() == Element{} && node.input(1).is_constant() && node.input(2).is_constant() &&
         node.input(3).is_constant() && !node.input(2).quant() && !node.input(3).quant() &&
         !(node.input(4) && node.input(4).quant());
}

Emit SelectBlockMatMul(const QEpilogueMatch& match, Selection&) {
  if (!match.FollowsRows()) return nullptr;
  return [match](PlanBuilder& builder) {
    const Value node = match.source, input = node.input(0);
    const RowKernels& kernels = builder.machine().quantized_rows;
    const int64_t bits = node.attrs().Int(AttrKey::kBits), columns = node.dim(-1);
    backend::WeightKey key("packed blocks");
    for (size_t i = 1; i < 4; ++i) key.Add(node.input(i)->constant->key());
    key.Add({bits, node.attrs().Int(AttrKey::kBlockSize), columns});
    WeightStore& store = builder.weights();
    BlockStep step{kernels,
                   store.Get<BlockPanels>(key.digest(), [&] { return PackPanels(store, node, kernels.block_columns); }),
                   node.count() / columns,
                   input.dim(-1),
                   columns,
                   builder.ReadRows(input),
                   builder.ReadDense(node.input(4)),
                   QEpilogue(builder, match, QEpilogue::kRows)};
    const size_t scratch = step.scratch_bytes();
    builder.AddStep(bits == 8 ? "int8_block_matmul" : "int4_block_matmul", std::move(step), scratch);
  };
}

}  // namespace hb::cpu::quantized
