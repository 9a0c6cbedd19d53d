// Quantized MatMuls of batches of matrices, and quantized attention. Attention keeps its scores for only one block of
// queries at a time.
#include "backends/cpu/ops/quantized/dynamic_matmul.h"
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::quantized {
namespace {

View ReadOperand(PlanBuilder& builder, Value matmul, int side) {
  const View& view = builder.Read(QGemmOperandOf(matmul, side)->quantized);
  return WithUnitStride(builder,
                        SwapLastAxes(view, matmul.attrs().Int(side ? AttrKey::kTransposeB : AttrKey::kTransposeA)),
                        side == 1 ? UnitStride::kEitherAxis : UnitStride::kLastAxis);
}

// A MatMul whose right operand each thread packs into its own scratch, at the offset `packed`.
struct ScratchMatMul {
  DynamicMatMul matmul;
  MatrixBatch right;
  int64_t packed;

  ScratchMatMul(PlanBuilder& builder, Value node, int64_t left_stride, SectionLayout& sections)
      : matmul(builder, node, left_stride),
        right(ReadOperand(builder, node, 1), node.shape()),
        packed(sections.Add(matmul.packed_bytes())) {}
};

// The part of an attention before its second MatMul.
struct SoftmaxChain {
  QEpilogueMatch pre_softmax, post_softmax;  // the first MatMul and the softmax, each with its epilogue
};

class BatchedStep {
 public:
  BatchedStep(PlanBuilder& builder, const QEpilogueMatch& match, const std::optional<SoftmaxChain>& chain)
      : rows_(match.source.dim(-2)), matrices_(match.source.count() / rows_ / match.source.dim(-1)) {
    const Value first = chain ? chain->pre_softmax.source : match.source;
    const View left = ReadOperand(builder, first, 0);
    left_ = MatrixBatch(left, With(first.shape(), first.rank() - 1, left.shape.back()));
    left_size_ = left.element_size;
    first_.emplace(builder, first, left.strides.end()[-2], sections_);
    if (chain) PlanAttention(builder, match, *chain);
    scratch_ = sections_.Add(std::max(first_->matmul.scratch_bytes(), second_ ? second_->matmul.scratch_bytes() : 0));
    epilogue_.emplace(builder, match, QEpilogue::kMatrices);
  }

  size_t scratch_bytes() const { return sections_.bytes; }

  void operator()(const Run& run) const {
    constexpr int64_t kUnit = 6;
    const int64_t blocks = CeilDiv(rows_, QGemm::kRows);
    run.team.For(matrices_ * blocks, [&](int64_t task, Worker& worker) {
      const int64_t index = task / blocks;
      if (std::exchange(worker.scratch_tag, index) != index) Pack(run, index, worker.scratch);
      Compute(run, index, Share(rows_, blocks, task % blocks, kUnit), worker.scratch);
    });
  }

 private:
  void PlanAttention(PlanBuilder& builder, const QEpilogueMatch& match, const SoftmaxChain& chain) {
    keys_ = chain.pre_softmax.source.dim(-1);
    stride_ = RoundUp(keys_, 16);
    second_.emplace(builder, match.source, stride_, sections_);
    PostOps& pre_softmax = pre_softmax_.emplace(builder, chain.pre_softmax, QEpilogue::kScratch).post_ops;
    pre_softmax.ops[pre_softmax.count++] = {
        PostOp::kAffine, ScaleOf(chain.pre_softmax.result), 0, {}, {pre_softmax.bounds, true}};
    pre_softmax.bounds = {};
    pre_softmax.output = {};
    post_softmax_.emplace(builder, chain.post_softmax, QEpilogue::kScratch);
    softmax_factor_ = 1 / ScaleOf(chain.post_softmax.source);
    scores_ = sections_.Add(QGemm::kRows * stride_ * sizeof(float));
    weights_ = sections_.Add(QGemm::kRows * stride_ * sizeof(uint16_t));
  }

  void Pack(const Run& run, int64_t index, std::byte* scratch) const {
    for (const auto* one : {&first_, &second_}) {
      if (*one) (*one)->matmul.Pack(run, (*one)->right.At(run, index), scratch + (*one)->packed, scratch + scratch_);
    }
  }

  void Compute(const Run& run, int64_t index, IndexRange rows, std::byte* scratch) const {
    Block left = left_.At(run, index);
    left.data = static_cast<std::byte*>(left.data) + rows.begin * left.row_stride * left_size_;
    const auto multiply = [&](const ScratchMatMul& by, const Block& operand, const QEpilogue& epilogue,
                              const PostOpBuffers& buffers) {
      by.matmul.Multiply(run, operand, rows.size(), scratch + by.packed, epilogue.post_ops, buffers,
                         scratch + scratch_);
    };
    if (!second_) return multiply(*first_, left, *epilogue_, epilogue_->At(run, index, rows.begin));

    auto* scores = SectionAt<float>(scratch, scores_);
    PostOpBuffers buffers = pre_softmax_->At(run, index, rows.begin);
    buffers.output = {scores, stride_, 1};
    multiply(*first_, left, *pre_softmax_, buffers);
    run.machine.floats.softmax({scores, scores, rows.size(), keys_, stride_, stride_});
    buffers = post_softmax_->At(run, index, rows.begin);
    buffers.output = {scratch + weights_, stride_, 1};
    run.machine.quantized_rows.requantize({0, 0, rows.size(), keys_, {scores, stride_, 1}, {}, softmax_factor_},
                                          post_softmax_->post_ops, buffers);
    multiply(*second_, buffers.output, *epilogue_, epilogue_->At(run, index, rows.begin));
  }

  int64_t rows_, matrices_, left_size_;
  MatrixBatch left_;
  SectionLayout sections_;
  int64_t scratch_;
  std::optional<ScratchMatMul> first_, second_;
  std::optional<QEpilogue> epilogue_, pre_softmax_, post_softmax_;
  int64_t keys_ = 0, stride_ = 0, scores_ = 0, weights_ = 0;
  float softmax_factor_ = 1;
};

bool IsSoftmax(Value node) { return node.is(Op::kSoftmax) && IsRowwise(node); }

std::optional<SoftmaxChain> MatchSoftmaxChain(Value matmul) {
  const Value weights = matmul.input(0);
  if (!matmul.quant() || weights->uses != 1 || matmul.attrs().Int(AttrKey::kTransposeA) ||
      weights.shape() != With(matmul.shape(), matmul.rank() - 1, weights.dim(-1))) {
    return std::nullopt;
  }
  std::optional<QEpilogueMatch> post_softmax = MatchQEpilogue(weights, IsSoftmax);
  if (!post_softmax || !post_softmax->reshapes.empty() || post_softmax->source.input(0)->uses != 1) return std::nullopt;
  std::optional<QEpilogueMatch> pre_softmax = MatchQEpilogue(post_softmax->source.input(0), IsBatched);
  if (!pre_softmax || !pre_softmax->reshapes.empty() || !pre_softmax->table.nodes.empty() ||
      !pre_softmax->source.quant())
    return std::nullopt;
  return SoftmaxChain{std::move(*pre_softmax), std::move(*post_softmax)};
}

}  // namespace

bool IsBatched(Value node) {
  if (!node.is(Op::kMatMul) || IsFloat(node.dtype()) || node.input(2)) return false;
  const std::optional<QGemmOperand> right = QGemmOperandOf(node, 1);
  if (!right || !QGemmOperandOf(node, 0) ||
      node.input(1).dim(node.attrs().Int(AttrKey::kTransposeB) ? -1 : -2) > kMaxDepth)
    return false;
  // A 16-bit right operand is multiplied as floats. If it is constant, the float path converts it once, not in every
  // run.
  if (right->is_wide() && right->quantized.is_constant()) return false;
  return node.quant() ? IsPerTensorQuantized(right->quantized) : !right->quantized.is_constant();
}

Emit SelectBatched(const QEpilogueMatch& match, Selection& selection) {
  if (!match.reshapes.empty()) return nullptr;
  const Value matmul = match.source;
  Values& absorbed = selection.absorbed;
  for (int side = 0; side < 2; ++side) {
    const Values nodes = QGemmOperandOf(matmul, side)->nodes;
    absorbed.insert(absorbed.end(), nodes.begin(), nodes.end());
  }
  const std::optional<SoftmaxChain> chain = MatchSoftmaxChain(matmul);
  if (chain) {
    for (const QEpilogueMatch* inner : {&chain->pre_softmax, &chain->post_softmax}) {
      inner->AddNodesTo(absorbed);
      absorbed.push_back(inner->result);
    }
  }
  return [=](PlanBuilder& builder) {
    BatchedStep step(builder, match, chain);
    const size_t scratch = step.scratch_bytes();
    const Value left = QGemmOperandOf(matmul, 0)->quantized;
    builder.AddStep(chain ? LabelByWidth(left, "int8_attention", "int16_attention")
                          : LabelByWidth(left, "int8_matmul", "int16_matmul"),
                    std::move(step), scratch);
  };
}

}  // namespace hb::cpu::quantized
