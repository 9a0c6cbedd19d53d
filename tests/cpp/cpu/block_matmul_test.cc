// BlockMatMul, with exact activations and with rounded ones.
#include <cmath>

#include "cpu/trial.h"

namespace hb::cpu {
namespace {

// Multiplies `x` by random weights, whose scales and zero points take each of the forms that are packed differently.
Value BlockProductOf(Trial& t, Value x, int64_t columns, int64_t block, bool rounds) {
  const int64_t bits = t.Pick({4, 4, 8, 2});
  const Shape grid{columns, CeilDiv(x.dim(-1), block)};
  const Value scales = t.Weights(grid), zeros = Abs(t.Weights(grid, (1 << bits) - 1));
  Values inputs{x, t.Weights({DType::kUInt8, Join(grid, {block * bits / 8})}),
                t.Pick({scales, Round(scales * 128) / 128, Round(scales * 1024) / 1024}),
                t.Pick({zeros, Round(zeros), Full(t.graph, zeros.type(), 1 << (bits - 1))})};
  if (t.Chance()) inputs.push_back(t.Weights(Shape{columns}));
  return Make(Op::kBlockMatMul, inputs,
              {{AttrKey::kBits, bits}, {AttrKey::kBlockSize, block}, {AttrKey::kRoundsInput, rounds}});
}

// Rows whose blocks int8 holds exactly, each with a step of its own. All values but a block's largest are then moved by
// up to `noise` steps, and with noise no block is far above the others.
struct SteppedRows {
  std::vector<double> exact, noisy;

  SteppedRows(Trial& t, int64_t rows, int64_t depth, int64_t block, double noise = 0) {
    for (int64_t i = 0; i < rows * CeilDiv(depth, block); ++i) {
      const int64_t size = std::min(block, depth - i % CeilDiv(depth, block) * block), largest = t.Between(0, size - 1);
      const double step = t.Between(noise > 0 ? 12 : 0, 16) / 2048.0;
      const int64_t least = t.Pick({-126, -126, 126});
      for (int64_t k = 0; k < size; ++k) {
        exact.push_back(step * (k == largest ? t.Pick({-127, 127}) : t.Between(least, 126)));
        noisy.push_back(exact.back() + (k == largest ? 0 : step * noise * t.Between(-100, 100) / 100));
      }
    }
  }
};

Value RandomBlockProduct(Trial& t, bool rounds) {
  const int64_t block = rounds ? t.Pick({16, 32, 32, 48, 128, 256}) : t.Pick({8, 16, 24, 32, 32, 256});
  const int64_t rows = t.Pick<int64_t>({1, 1, t.Between(2, 7), t.Between(2, 7), 20, 203});
  const int64_t depth = rows > 20 ? 40 : t.Pick({5, 64, 100, 300});
  const int64_t columns = rows == 1 ? t.Pick({1, 70, 300, 1100}) : t.Pick({1, 32, 70});
  const TensorType type(DType::kFloat32, {1, rows, depth});
  const Value x = rounds ? t.InputOf(type, SteppedRows(t, rows, depth, block).exact) : t.Input(type);
  const Value y = BlockProductOf(t, x, columns, block, rounds);
  return t.Chance() ? y + t.Input(y.shape()) : y;
}

constexpr Tolerance kOfBlockProducts{.of_largest = 4e-6, .absolute = 1e-4};

TEST(BlockMatMuls, WithExactActivations) {
  EXPECT_EQ(CheckGraphs(
                100, [](Trial& t) { return Values{RandomBlockProduct(t, false)}; }, kOfBlockProducts),
            (std::set<std::string>{"int4_block_matmul", "int8_block_matmul"}));
}

TEST(BlockMatMuls, LoseNothingButTheRoundingOfActivations) {
  EXPECT_EQ(CheckGraphs(
                120, [](Trial& t) { return Values{RandomBlockProduct(t, true)}; }, kOfBlockProducts),
            (std::set<std::string>{"int4_block_dots", "int8_block_dots"}));
}

TEST(BlockMatMuls, RoundEachBlockToTheNearestOfItsLevels) {
  for (const Isa isa : RunnableIsas()) {
    for (const bool rounds : {true, false}) {
      Trial t(4);
      const SteppedRows rows(t, 7, 100, 32, 0.49);
      const Value x = t.InputOf({DType::kFloat32, {7, 100}}, rows.exact);
      const Value y = BlockProductOf(t, x, 40, 32, rounds);
      Values inputs = y->inputs;
      inputs[0] = t.InputOf(x.type(), rows.noisy);
      t.graph.outputs = {y, CloneWith(y, inputs)};
      const auto engine = MakeEngine(MachineFor(isa));
      const std::vector<Blob> results = RunPlan(*engine->Compile(*Clone(t.graph)), t);
      EXPECT_EQ(results[0].view() == results[1].view(), rounds) << NameOf(isa);
    }
  }
}

// Some rows have one large block, whose values lie between its levels, on the 254 finer steps of the remainders.
TEST(BlockMatMuls, KeepTheRemaindersOfBlocksWithOutliers) {
  const auto build = [](Trial& t) -> Values {
    const int64_t rows = t.Pick({1, 2, 7, 13}), block = t.Pick({16, 32, 64}), depth = 10 * block - t.Between(0, 5);
    std::vector<double> values = SteppedRows(t, rows, depth, block).exact;
    for (int64_t i = 0; i < rows; i += t.Between(1, 2)) {
      const int64_t first = t.Between(0, 9) * block;
      for (int64_t k = first; k < std::min(first + block, depth); ++k) {
        values[i * depth + k] = k == first ? 127 : t.Between(-126, 126) + t.Between(-126, 126) / 254.0;
      }
    }
    return {BlockProductOf(t, t.InputOf({DType::kFloat32, {rows, depth}}, values), 40, block, true)};
  };
  CheckGraphs(20, build, kOfBlockProducts);
}

TEST(BlockMatMuls, RoundingKeepsNanInItsRow) {
  CheckGraphs(
      6,
      [](Trial& t) -> Values {
        std::vector<double> values = SteppedRows(t, 5, 64, 32).exact;
        values[t.Between(0, 319)] = NAN;
        return {BlockProductOf(t, t.InputOf({DType::kFloat32, {5, 64}}, values), 20, 32, true)};
      },
      kOfBlockProducts);
}

TEST(BlockMatMuls, PackTheirWeightsOnceForAllRowCounts) {
  Trial first(5);
  const Value model = BlockProductOf(first, first.Input(Shape{1, 64}), 40, 32, true);
  int reads = 0;
  const ConstantPtr counted = Constant::Lazy(Constant::FreshKey(), model.input(1).type().bytes(), [&](const auto&) {
    ++reads;
    return model.input(1)->constant->Read();
  });
  const auto engine = MakeEngine(MachineFor(ChosenIsa()));
  std::unique_ptr<backend::Plan> plan;
  for (const int64_t rows : {1, 41, 300}) {
    Trial t(0);
    const auto constant = [&](int i) {
      return t.graph.Const(model.input(i).type(), i == 1 ? counted : model.input(i)->constant);
    };
    t.graph.outputs = {CloneWith(model, {t.Input(Shape{rows, 64}), constant(1), constant(2), constant(3)})};
    plan = engine->Compile(t.graph);
    EXPECT_EQ(reads, 1) << rows;
  }
}

}  // namespace
}  // namespace hb::cpu
