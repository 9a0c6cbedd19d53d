#include "base/error.h"
#include "opencl/trial.h"

namespace hb::opencl {
namespace {

using enum AttrKey;
using enum DType;

Value MoveAtRandom(ClTrial& t, Value x) {
  const int axis = t.Pick(0, x.rank() - 1);
  switch (t.Pick(0, 5)) {
    case 0:
      return Transpose(x, t.PickPermutation(x.rank()));
    case 1:
      return Reshape(x, Permute(x.shape(), t.PickPermutation(x.rank())));
    case 2:
      return t.Pick(0, 1) ? Slice(x, axis, t.Pick(0, x.dim(axis) - 1), x.dim(axis), t.Pick(1, 2))
                          : Slice(x, axis, x.dim(axis) - 1, -1, -t.Pick(1, 2));
    case 3:
      return Tile(x, With(Ints(x.rank(), 1), axis, 2));
    case 4:
      return Concat({x, t.Scrambled({x.dtype(), With(x.shape(), axis, t.Pick(1, 3))}), x}, axis);
    default:
      Ints pads(2 * x.rank(), 0);
      pads[2 * axis] = t.Pick(0, 2);
      pads[2 * axis + 1] = 1;
      return Pad(x, pads, static_cast<PadScheme>(t.Pick(0, 3)), 1.5);
  }
}

TEST_P(EachStyle, ChainsOfMovesAtAnyRank) {
  for (int seed = 0; seed < 40; ++seed) {
    ClTrial t(seed);
    const int rank = t.Pick(1, 7);
    Value x = t.Input(t.PickShape(rank, rank < 3 ? 20 : 3));
    for (int i = 0; i < 4; ++i) x = MoveAtRandom(t, x);
    t.Check(engine(), {x}, 0);
  }
}

TEST(OpenCl, PartsAreComputedInsideTheirConcat) {
  ClTrial t(1);
  Value x = t.Input({3, 20});
  EXPECT_EQ(t.Check(TestEngine(Style::kNative), {Concat({x + t.Input({20}), x + t.Input({3, 1})}, 1)}),
            KernelList(2, "map"));
}

TEST(OpenCl, OutputsMayBeInputsConstantsAndRepeats) {
  ClTrial t(1);
  Value x = t.Input({2, 3}), sum = x + t.Input(Shape{});
  t.Check(TestEngine(Style::kNative), {x, t.Weight({4}), sum, sum, Slice(sum, 0, 1, 2)});
}

TEST(OpenCl, Gathers) {
  for (int seed = 0; seed < 30; ++seed) {
    ClTrial t(seed);
    Value x = t.Scrambled({kFloat32, {t.Pick(2, 4), t.Pick(2, 4), t.Pick(2, 20)}});
    const auto indices = [&](const Shape& shape) { return t.Scrambled({kInt32, shape}, -2, 1); };
    const int axis = seed % 3, batch = seed % 2;
    Value picks = indices(Join(Part(x.shape(), 0, batch), Join(t.PickShape(t.Pick(0, 2), 3), {t.Pick(1, 3 - batch)})));
    t.Check(TestEngine(Style::kNative),
            {Gather(x, indices(t.PickShape(t.Pick(0, 2), 3)), axis),
             Make(Op::kGatherElements, {x, indices(With(t.PickShape(3, 2), axis, 5))}, {{kAxis, axis}}),
             Make(Op::kGatherNd, {x, picks}, {{kBatchDims, batch}})},
            0);
  }
}

TEST(OpenCl, ScattersApplyEqualIndicesInOrder) {
  for (int seed = 0; seed < 18; ++seed) {
    ClTrial t(seed);
    Value x = t.Scrambled({kFloat32, {t.Pick(2, 4), t.Pick(2, 4), t.Pick(2, 20)}});
    const int axis = seed % 3, depth = 1 + seed % 3;
    Value places = t.Scrambled({kInt32, With(t.PickShape(3, 2), axis, 70)}, -2, 1);
    Value picks = t.Scrambled({kInt32, {9, 8, depth}}, -2, 1);
    Value slices = t.Scrambled({kFloat32, Join({9, 8}, Part(x.shape(), depth))});
    t.Check(TestEngine(Style::kNative),
            {Make(Op::kScatterElements, {x, places, t.Scrambled({kFloat32, places.shape()})}, {{kAxis, axis}}),
             Make(Op::kScatterNd, {x, picks, slices}, {{kReduction, int{kReduceByAdd}}})});
  }
}

TEST(OpenCl, AnIndexOutOfRangeIsAnErrorThatNamesItsNode) {
  for (const double index : {3.0, -4.0, 4294967296.0}) {
    ClTrial t(1);
    t.graph.origin_names = std::make_shared<std::vector<std::string>>(1, "lookup");
    t.graph.current_origins = {0};
    const auto plan =
        t.Compile(TestEngine(Style::kNative), {Gather(t.Input({3, 5}), t.Given({kInt64, {2}}, {0, index}), 0)});
    try {
      t.Run(*plan);
      ADD_FAILURE() << index << " passed";
    } catch (const InvalidArgument& error) {
      EXPECT_EQ(error.what(), fmt::format("lookup: index {:.0f} is out of range for a size of 3", index));
    }
  }
  ClTrial after(1);
  after.Check(TestEngine(Style::kNative), {Gather(after.Input({3, 5}), after.Given({kInt64, {2}}, {2, -3}), 0)});
}

}  // namespace
}  // namespace hb::opencl
