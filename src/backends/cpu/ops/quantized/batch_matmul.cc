// Products of stacks of matrices, and attention, in which the scores exist only for a block of queries at a time.
#include "backends/cpu/ops/quantized/dynamic_matmul.h"
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::integer {
namespace {

View ReadOperand(Builder& builder, Value product, int side) {
  const View& view = builder.Read(FactorOf(product, side)->stored);
  return WithUnitStride(builder, SwapLastAxes(view, product.attrs().Int(side ? Key::kTransposeB : Key::kTransposeA)),
                        side == 1);
}

// A product whose right operand is packed into a thread's scratch.
struct Multiplier {
  MatrixProduct product;
  Stack right;
  int64_t packed;

  Multiplier(Builder& builder, Value node, int64_t left_stride, Parts& parts)
      : product(builder, node, left_stride),
        right(ReadOperand(builder, node, 1), node.shape()),
        packed(parts.Add(product.packed_bytes())) {}
};

// From the queries to the weights of the values.
struct Weighing {
  Tail scoring, weighting;  // from the first product to the softmax, and from there to the second
};

class BatchedStep {
 public:
  BatchedStep(Builder& builder, const Tail& tail, const std::optional<Weighing>& weighing)
      : rows_(tail.source.dim(-2)), matrices_(tail.source.count() / rows_ / tail.source.dim(-1)) {
    const Value first = weighing ? weighing->scoring.source : tail.source;
    const View left = ReadOperand(builder, first, 0);
    left_ = Stack(left, With(first.shape(), first.rank() - 1, left.shape.back()));
    left_size_ = left.element_size;
    first_.emplace(builder, first, left.strides.end()[-2], parts_);
    if (weighing) PlanAttention(builder, tail, *weighing);
    scratch_ = parts_.Add(std::max(first_->product.scratch_bytes(), second_ ? second_->product.scratch_bytes() : 0));
    sink_.emplace(builder, tail, Sink::kMatrices);
  }

  size_t scratch_bytes() const { return parts_.bytes; }

  void operator()(const Run& run) const {
    constexpr int64_t kUnit = 6;
    const int64_t blocks = CeilDiv(rows_, Product::kRows);
    run.team.For(matrices_ * blocks, [&](int64_t task, Worker& worker) {
      const int64_t index = task / blocks;
      if (std::exchange(worker.held, index) != index) Pack(run, index, worker.scratch);
      Compute(run, index, Share(rows_, blocks, task % blocks, kUnit), worker.scratch);
    });
  }

 private:
  void PlanAttention(Builder& builder, const Tail& tail, const Weighing& weighing) {
    keys_ = weighing.scoring.source.dim(-1);
    stride_ = RoundUp(keys_, 16);
    second_.emplace(builder, tail.source, stride_, parts_);
    Pipeline& scoring = scoring_.emplace(builder, weighing.scoring, Sink::kScratch).pipeline;
    scoring.stages[scoring.count++] = {Stage::kAffine, ScaleOf(weighing.scoring.result), 0, {}, {scoring.bounds, true}};
    scoring.bounds = {};
    scoring.output = {};
    weighting_.emplace(builder, weighing.weighting, Sink::kScratch);
    softmax_factor_ = 1 / ScaleOf(weighing.weighting.source);
    scores_ = parts_.Add(Product::kRows * stride_ * sizeof(float));
    weights_ = parts_.Add(Product::kRows * stride_ * sizeof(uint16_t));
  }

  void Pack(const Run& run, int64_t index, std::byte* scratch) const {
    for (const auto* one : {&first_, &second_}) {
      if (*one) (*one)->product.Pack(run, (*one)->right.At(run, index), scratch + (*one)->packed, scratch + scratch_);
    }
  }

  void Compute(const Run& run, int64_t index, Range rows, std::byte* scratch) const {
    Block left = left_.At(run, index);
    left.data = static_cast<std::byte*>(left.data) + rows.begin * left.row_stride * left_size_;
    const auto multiply = [&](const Multiplier& by, const Block& operand, const Sink& sink, const Places& places) {
      by.product.Multiply(run, operand, rows.size(), scratch + by.packed, sink.pipeline, places, scratch + scratch_);
    };
    if (!second_) return multiply(*first_, left, *sink_, sink_->At(run, index, rows.begin));

    auto* scores = PartAt<float>(scratch, scores_);
    Places places = scoring_->At(run, index, rows.begin);
    places.output = {scores, stride_, 1};
    multiply(*first_, left, *scoring_, places);
    run.machine.floats.softmax({scores, scores, rows.size(), keys_, stride_, stride_});
    places = weighting_->At(run, index, rows.begin);
    places.output = {scratch + weights_, stride_, 1};
    RowKernelsOf(run.machine)
        .requantize({0, 0, rows.size(), keys_, {scores, stride_, 1}, {}, softmax_factor_}, weighting_->pipeline,
                    places);
    multiply(*second_, places.output, *sink_, sink_->At(run, index, rows.begin));
  }

  int64_t rows_, matrices_, left_size_;
  Stack left_;
  Parts parts_;
  int64_t scratch_;
  std::optional<Multiplier> first_, second_;
  std::optional<Sink> sink_, scoring_, weighting_;
  int64_t keys_ = 0, stride_ = 0, scores_ = 0, weights_ = 0;
  float softmax_factor_ = 1;
};

bool IsSoftmax(Value node) { return node.is(Op::kSoftmax) && IsRowwise(node); }

std::optional<Weighing> FindWeighing(Value product) {
  const Value weights = product.input(0);
  if (!product.quant() || weights->uses != 1 || product.attrs().Int(Key::kTransposeA) ||
      weights.shape() != With(product.shape(), product.rank() - 1, weights.dim(-1))) {
    return std::nullopt;
  }
  std::optional<Tail> weighting = FindTail(weights, IsSoftmax);
  if (!weighting || !weighting->reshapes.empty() || weighting->source.input(0)->uses != 1) return std::nullopt;
  std::optional<Tail> scoring = FindTail(weighting->source.input(0), IsBatched);
  if (!scoring || !scoring->reshapes.empty() || !scoring->table.nodes.empty() || !scoring->source.quant())
    return std::nullopt;
  return Weighing{std::move(*scoring), std::move(*weighting)};
}

}  // namespace

bool IsBatched(Value node) {
  if (!node.is(Op::kMatMul) || IsFloat(node.dtype()) || node.input(2)) return false;
  const std::optional<Factor> right = FactorOf(node, 1);
  if (!right || !FactorOf(node, 0) || node.input(1).dim(node.attrs().Int(Key::kTransposeB) ? -1 : -2) > kMaxDepth)
    return false;
  // Constant 16-bit weights are better made floats once.
  if (right->is_wide() && right->stored.is_constant()) return false;
  return node.quant() ? IsQuantised(right->stored) : !right->stored.is_constant();
}

Emit SelectBatched(const Tail& tail, Selection& selection) {
  if (!tail.reshapes.empty()) return nullptr;
  const Value product = tail.source;
  Values& absorbed = selection.absorbed;
  for (int side = 0; side < 2; ++side) {
    const Values nodes = FactorOf(product, side)->nodes;
    absorbed.insert(absorbed.end(), nodes.begin(), nodes.end());
  }
  const std::optional<Weighing> weighing = FindWeighing(product);
  if (weighing) {
    for (const Tail* inner : {&weighing->scoring, &weighing->weighting}) {
      inner->AddNodesTo(absorbed);
      absorbed.push_back(inner->result);
    }
  }
  return [=](Builder& builder) {
    BatchedStep step(builder, tail, weighing);
    const size_t scratch = step.scratch_bytes();
    const Value left = FactorOf(product, 0)->stored;
    builder.AddStep(
        weighing ? ByWidth(left, "int8_attention", "int16_attention") : ByWidth(left, "int8_matmul", "int16_matmul"),
        std::move(step), scratch);
  };
}

}  // namespace hb::cpu::integer
