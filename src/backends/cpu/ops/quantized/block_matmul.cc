// The steps for BlockMatMul. The weights stay block-quantized in memory.
#include "backends/cpu/ops/quantized/block_panels.h"
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::quantized {
namespace {

// Up to kFewRows rows are multiplied one by one, straight from the quantized weights. With more, it pays to dequantize
// kPieceDepth rows of weights once, and to run the float GEMM on up to kMostBlockRows rows with them.
constexpr int64_t kFewRows = 5, kMostBlockRows = 192, kPieceDepth = 128;

// What the two steps share.
struct BlockProduct {
  std::shared_ptr<const BlockPanels> panels;
  int64_t rows, depth, columns;
  Matrix input;
  Ref bias;
  QEpilogue epilogue;

  // Adds the bias to a rectangle of sums, whose rows are `stride` apart, and stores it through the epilogue.
  void Finish(const Run& run, IndexRange part, IndexRange strip, float* sums, int64_t stride,
              const PostOpBuffers& buffers) const {
    const Block operands[] = {{sums, stride, 1}, {bias ? run.Get(bias) + strip.begin : nullptr, 0, 1}};
    if (bias) run.machine.floats.map({Op::kAdd}, operands, operands[0], part.size(), strip.size());
    run.machine.quantized_rows.requantize({part.begin, strip.begin, part.size(), strip.size(), operands[0]},
                                          epilogue.post_ops, buffers);
  }
};

// Keeps the activations in fp32.
struct ExactBlockStep : BlockProduct {
  const RowKernels& kernels;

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
        Finish(run, {0, rows}, {first, first + size}, sums[0], kColumns, buffers);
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
                       .addend = k > 0 ? sums : nullptr,
                       .addend_stride = kStrip,
                       .c = sums,
                       .c_stride = kStrip});
    }
    Finish(run, part, strip, sums, kStrip, buffers);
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

// Rounds the activations to int8 first.
struct RoundedBlockStep : BlockProduct {
  bool streams;
  int64_t row_bytes;
  Ref rounded;

  void operator()(const Run& run) const {
    const RoundedBlockKernels& kernels = run.machine.qgemm.blocks;
    const StridedRows<std::byte> levels{run.Get<std::byte>(rounded), row_bytes};
    const int64_t unit = kernels.tile_rows, tiles = CeilDiv(rows, unit);
    run.team.ForRanges(tiles, unit * depth, [&](IndexRange some, Worker&) {
      const int64_t first = some.begin * unit, count = std::min(some.end * unit, rows) - first;
      kernels.round(panels->first, run.Get(input)[first], input.stride, count, depth, levels[first]);
    });

    // A part of the rows stays in the second-level cache while the weights go by.
    const int64_t part_tiles =
        std::clamp<int64_t>(run.machine.caches.level2 / 2 / row_bytes / unit, 4, kMostBlockRows / unit);
    const int64_t parts = CeilDiv(tiles, part_tiles), width = run.machine.quantized_rows.block_columns;
    const int64_t count = CeilDiv(columns, width), threads = run.team.size();
    const int64_t wanted = threads * std::clamp<int64_t>(count * tiles / parts / threads / 16, 1, 16);
    const int64_t shares = std::min(count, std::max(wanted, CeilDiv(run.team.least_tasks(), parts)));
    const PostOpBuffers buffers = epilogue.At(run);
    run.team.For(parts * shares, [&](int64_t task, Worker& worker) {
      const IndexRange part = Share(rows, parts, task / shares, unit),
                       share = Share(columns, shares, task % shares, width);
      // A lone thread prefetches on into the next layer's weights. Otherwise each must stop where its own tasks end.
      const int64_t own_end = Share(count, threads, task % shares * threads / shares).end;
      for (int64_t first = share.begin; first < share.end; first += kStrip) {
        const IndexRange strip{first, std::min(first + kStrip, share.end)};
        for (int64_t j = 0, panel = first / width; j < strip.size(); j += width, ++panel) {
          const bool has_room = threads == 1 || (own_end - panel) * panels->first.bytes >= kStreamReach;
          kernels.multiply((*panels)[panel], levels[part.begin], part.size(), worker.Scratch() + j,
                           streams && has_room);
        }
        Finish(run, part, strip, worker.Scratch(), kStrip, buffers);
      }
    });
  }
};

void EmitBlockMatMul(const QEpilogueMatch& match, PlanBuilder& builder) {
  const Value node = match.source, input = node.input(0);
  const int64_t block_size = node.attrs().Int(AttrKey::kBlockSize), columns = node.dim(-1);
  const bool rounds = node.attrs().Int(AttrKey::kRoundsInput) && block_size % 16 == 0 && block_size <= kMaxDepth;
  const bool has_bytes = node.attrs().Int(AttrKey::kBits) == 8;
  BlockProduct product{PackBlockPanels(builder, node, rounds),
                       node.count() / columns,
                       input.dim(-1),
                       columns,
                       builder.ReadRows(input),
                       builder.ReadDense(node.input(4)),
                       QEpilogue(builder, match, QEpilogue::kRows)};
  if (rounds) {
    RoundedBlockStep step{std::move(product), builder.StreamsWeights()};
    step.row_bytes = builder.machine().qgemm.blocks.row_bytes(step.panels->first);
    step.rounded = builder.Temporary(1, {RoundUp(step.rows, 2), step.row_bytes}).at;
    const size_t scratch = std::min(step.rows, kMostBlockRows) * kStrip * sizeof(float);
    return builder.AddStep(has_bytes ? "int8_block_dots" : "int4_block_dots", std::move(step), scratch);
  }
  ExactBlockStep step{std::move(product), builder.machine().quantized_rows};
  const size_t scratch = step.scratch_bytes();
  builder.AddStep(has_bytes ? "int8_block_matmul" : "int4_block_matmul", std::move(step), scratch);
}

}  // namespace

bool IsBlockMatMul(Value node) {
  return node.is(Op::kBlockMatMul) && node.type().element() == Element{} &&
         node.input(0).type().element() == Element{} && node.input(1).is_constant() && node.input(2).is_constant() &&
         node.input(3).is_constant() && !node.input(2).quant() && !node.input(3).quant() &&
         !(node.input(4) && node.input(4).quant());
}

Emit SelectBlockMatMul(const QEpilogueMatch& match, Selection&) {
  if (!match.FollowsRows()) return nullptr;
  return [match](PlanBuilder& builder) { EmitBlockMatMul(match, builder); };
}

}  // namespace hb::cpu::quantized
