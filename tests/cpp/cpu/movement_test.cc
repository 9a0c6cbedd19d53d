#include "base/error.h"
#include "cpu/trial.h"

namespace hb::cpu {
namespace {

Shape RandomFactors(Trial& t, int64_t count) {
  Shape shape(t.Between(1, 4), 1);
  for (int64_t factor = 2; count > 1; ++factor) {
    for (; count % factor == 0; count /= factor) shape[t.Between(0, shape.size() - 1)] *= factor;
  }
  return shape;
}

Value RandomMove(Trial& t, Value x) {
  const int axis = t.Between(0, x.rank() - 1);
  const int64_t size = x.dim(axis), begin = t.Between(0, size - 1);
  switch (t.Between(0, x.count() > 5000 ? 3 : 7)) {
    case 0:
      return Reshape(x, RandomFactors(t, x.count()));
    case 1:
      return Transpose(x, t.RandomPerm(x.rank()));
    case 2:
      return t.Chance() ? Slice(x, axis, begin, size, t.Between(1, 2)) : Slice(x, axis, begin, -1, -t.Between(1, 2));
    case 3:
      return Gather(x, t.InputOf({t.Pick({DType::kInt32, DType::kInt64}), {3}}, {-1, 1.0 * begin, 0}), axis);
    case 4:
      return Tile(x, t.RandomShape(x.rank(), 2));
    case 5:
      return Concat({x, t.Input({x.dtype(), With(x.shape(), axis, 2)}), x}, axis);
    case 6:
      return Concat({t.Weights({x.dtype(), x.shape()}), x}, axis);
    default:
      Ints pads(2 * x.rank());
      for (int64_t& pad : pads) pad = t.Between(0, 1);
      return Pad(x, pads, t.Pick({kPadConstant, kPadConstant, kPadEdge}), 1);
  }
}

TEST(Movement, ChainsOfAnyType) {
  CheckGraphs(500,
              [](Trial& t) -> Values {
                const DType dtype = t.Pick(
                    {DType::kFloat32, DType::kFloat32, DType::kInt32, DType::kUInt8, DType::kInt16, DType::kInt64});
                const int rank = t.Between(1, 4);
                Values chain{t.Input({dtype, t.RandomShape(rank, rank < 3 ? 90 : 12)})};
                if (t.Chance()) chain.push_back(Max(chain[0], 0));
                for (int64_t left = t.Between(1, 6); left > 0; --left) chain.push_back(RandomMove(t, chain.back()));
                return {chain.back(), chain[t.Between(0, chain.size() - 1)]};
              },
              {0});
}

TEST(Movement, PadsByMirroringAndByEdges) {
  const auto kernels = CheckGraphs(120,
                                   [](Trial& t) -> Values {
                                     const Shape shape = t.RandomShape(t.Between(1, 4), 12);
                                     const PadScheme scheme = t.Pick({kPadReflect, kPadSymmetric, kPadEdge});
                                     Ints pads(2 * shape.size());
                                     for (size_t i = 0; i < pads.size(); ++i) {
                                       pads[i] = t.Chance() * t.Between(0, shape[i / 2] - (scheme == kPadReflect));
                                     }
                                     const Value x = t.Input({t.Pick({DType::kFloat32, DType::kUInt8}), shape});
                                     return {Concat({Pad(x, pads, scheme), Pad(x, pads, kPadEdge)}, -1)};
                                   },
                                   {0});
  EXPECT_EQ(kernels, std::set<std::string>{"copy"});
}

TEST(Movement, UpsamplesByWholeFactors) {
  const auto kernels =
      CheckGraphs(40,
                  [](Trial& t) -> Values {
                    const Shape from{t.Between(1, 2), t.Between(1, 9), t.Between(1, 30), t.Pick({1, 3, 24})};
                    const Shape to{from[0], from[1] * t.Between(1, 3), from[2] * t.Between(2, 4), from[3]};
                    const DType dtype = t.Pick({DType::kFloat32, DType::kUInt8});
                    const Value y = Make(Op::kResizeNearest, {t.Input({dtype, from})},
                                         {{AttrKey::kShape, to}, {AttrKey::kHalfPixel, t.Chance()}});
                    return {t.Chance() ? y : Concat({t.Input({dtype, to}), y}, 3)};
                  },
                  {0});
  EXPECT_EQ(kernels, std::set<std::string>{"copy"});
}

TEST(Movement, GathersInEachRow) {
  const auto kernels = CheckGraphs(
      40,
      [](Trial& t) -> Values {
        const Shape from{t.Between(1, 3), t.Between(1, 40), t.Between(1, 50)}, to = With(from, 2, t.Between(1, 300));
        std::vector<double> indices(Product(to));
        for (double& index : indices) index = static_cast<double>(t.Between(-from[2], from[2] - 1));
        return {Make(Op::kGatherElements,
                     {t.Input({t.Pick({DType::kFloat32, DType::kInt64}), from}),
                      t.InputOf({t.Pick({DType::kInt32, DType::kInt64}), to}, indices)},
                     {{AttrKey::kAxis, 2}})};
      },
      {0});
  EXPECT_EQ(kernels, std::set<std::string>{"gather"});
}

TEST(Movement, AnIndexOutOfRangeInALaterRowIsAnError) {
  Trial t(0);
  t.graph.outputs = {Make(Op::kGatherElements, {t.Input(Shape{2, 3}), t.InputOf({DType::kInt64, {2, 1}}, {0, 3})},
                          {{AttrKey::kAxis, 1}})};
  EXPECT_THROW(KernelsOf(t), InvalidArgument);
}

TEST(Movement, ImagesChangeLayout) {
  CheckGraphs(6,
              [](Trial& t) -> Values {
                return {Transpose(t.Input(Shape{2, 3, 41, 37}), kToChannelsLast),
                        Transpose(t.Input(Shape{2, 9, 11, 70}), kToChannelsFirst)};
              },
              {0});
}

TEST(Movement, OutputsMayBeInputsConstantsOrRepeated) {
  CheckGraphs(1, [](Trial& t) -> Values {
    const Value x = t.Input(Shape{5}), y = Exp(x);
    return {x, y, t.Weights(Shape{3}), y, Reshape(y, {1, 5}), t.Input(Shape{}), t.Input(Shape{0, 2})};
  });
}

TEST(Movement, AnIndexOutOfRangeIsAnError) {
  Trial t(0);
  t.graph.outputs = {Gather(t.Input(Shape{300, 100}), t.InputOf({DType::kInt64, {2}}, {1, 300}), 0)};
  const auto engine = MakeEngine(MachineFor(ChosenIsa()));
  const auto plan = engine->Compile(t.graph);
  for (uint32_t threads : {1, 3}) EXPECT_THROW(RunPlan(*plan, t, threads), InvalidArgument);
}

}  // namespace
}  // namespace hb::cpu
