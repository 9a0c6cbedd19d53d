#include "ir/shape_rules.h"

#include "base/error.h"
#include "ir/attention.h"
#include "ir/loop.h"

namespace hb::rule {
namespace {

using enum AttrKey;

void Expect(bool holds, const Values& in, const char* what) {
  if (holds) return;
  std::string operands;
  for (Value value : in) operands += (operands.empty() ? "" : ", ") + ToString(value.type());
  Fail<ShapeMismatch>("{}: {}", what, operands);
}

bool AllAtLeast(const Ints& values, size_t count, int64_t least) {
  return values.size() == count &&
         std::all_of(values.begin(), values.end(), [&](int64_t v) { return v >= least && v < kMaxElements / 2; });
}

bool AreDistinctAxes(const Ints& axes, int rank) {
  return std::all_of(axes.begin(), axes.end(), [&](int64_t axis) {
    return axis >= 0 && axis < rank && std::count(axes.begin(), axes.end(), axis) == 1;
  });
}

int AxisOf(const Values& in, const Attrs& attrs) {
  const int64_t axis = attrs.Int(kAxis);
  Expect(axis >= 0 && axis < in[0].rank(), in, "the axis is out of range");
  return static_cast<int>(axis);
}

// Throws unless the operands from `first` on have one dtype. Quantized operands may each have their own.
void ExpectOneType(const Values& in, size_t first = 0) {
  for (size_t i = first + 1; i < in.size(); ++i) {
    if (in[i].dtype() != in[first].dtype() && !in[i].quant() && !in[first].quant()) {
      Fail<InvalidArgument>("operands of types {} and {}", NameOf(in[first].dtype()), NameOf(in[i].dtype()));
    }
  }
}

void ExpectIndices(const Values& in) {
  Expect(!IsFloat(in[1].dtype()) && !in[1].quant(), in, "the indices are not integers");
}

void ExpectUpdates(const Values& in, const Attrs& attrs) {
  ExpectOneType({in[0], in[2]});
  Expect(attrs.Int(kReduction) >= kReplace && attrs.Int(kReduction) <= kReduceByMin, in, "unknown reduction");
}

// The element type of `source`, with another shape.
TensorType Like(Value source, Shape shape) {
  TensorType type(source.type().element(), std::move(shape));
  // Only Reshape and Transpose carry per-axis scales along. Any other result must have its quantization declared.
  if (type.quant && type.quant->per_axis()) type.quant = nullptr;
  return type;
}

TensorType WithQuantAxis(Value source, Shape shape, int axis) {
  auto quant = std::make_shared<Quant>(*source.quant());
  quant->axis = axis;
  return {{source.dtype(), std::move(quant)}, std::move(shape)};
}

Shape BroadcastAll(const Values& in) {
  Shape shape = in[0].shape();
  for (size_t i = 1; i < in.size(); ++i) {
    if (in[i].shape() != shape) shape = Broadcast(shape, in[i].shape());
  }
  return shape;
}

// The output shape of a convolution or a pool.
Shape Windows(const Values& in, const Attrs& attrs, const Ints& window, const Ints& dilation, int64_t channels) {
  const Ints &stride = attrs.List(kStride), &pads = attrs.List(kPadAmount);
  Expect(AllAtLeast(window, 2, 1) && AllAtLeast(stride, 2, 1) && AllAtLeast(dilation, 2, 1) && AllAtLeast(pads, 4, 0),
         in, "a bad window, stride, dilation or padding");
  Shape shape{in[0].dim(0), 0, 0, channels};
  for (int i = 0; i < 2; ++i) {
    const int64_t room = in[0].dim(i + 1) + pads[2 * i] + pads[2 * i + 1] - (window[i] - 1) * dilation[i] - 1;
    Expect(room >= 0, in, "the window is larger than the image");
    shape[i + 1] = room / stride[i] + 1;
  }
  return shape;
}

void ExpectFilter(const Values& in, const Attrs& attrs) {
  ExpectOneType(in);
  Expect(in[0].rank() == 4 && in[1].rank() == 4, in, "the image and the filter must have rank 4");
  const int64_t groups = attrs.Int(kGroup);
  Expect(
      groups > 0 && in[0].dim(3) % groups == 0 && in[0].dim(3) / groups == in[1].dim(2) && in[1].dim(3) % groups == 0,
      in, "the filter does not fit the channels and groups");
  Expect(in.size() < 3 || in[2].shape() == Shape{in[1].dim(3)}, in, "the bias does not fit the filter");
}

const Ints& BlockOf(const Values& in, const Attrs& attrs) {
  Expect(in[0].rank() == 4 && AllAtLeast(attrs.List(kBlockSize), 2, 1), in, "needs rank 4 and two block sizes");
  Expect(attrs.Int(kMode) == kDepthColumnRow || attrs.Int(kMode) == kColumnRowDepth, in, "unknown mode");
  return attrs.List(kBlockSize);
}

}  // namespace

TensorType Elementwise(const Values& in, const Attrs&) {
  ExpectOneType(in);
  return Like(in[0], BroadcastAll(in));
}

TensorType Test(const Values& in, const Attrs&) {
  ExpectOneType(in);
  return {DType::kBool, BroadcastAll(in)};
}

TensorType Select(const Values& in, const Attrs&) {
  Expect(in[0].dtype() == DType::kBool, in, "the condition is not bool");
  ExpectOneType(in, 1);
  return Like(in[1], BroadcastAll(in));
}

TensorType Reshape(const Values& in, const Attrs& attrs) {
  const Shape& shape = attrs.List(kShape);
  TensorType type = Like(in[0], shape);
  Verify(type);
  if (type.count() != in[0].count()) {
    Fail<ShapeMismatch>("cannot reshape {} to {}", ToString(in[0].shape()), ToString(shape));
  }
  if (type.quant == in[0].quant()) return type;
  const std::optional<int> axis = AxisAfterReshape(in[0].shape(), in[0].quant()->axis, shape);
  if (!axis) Refuse("the reshape breaks up the axis that carries the scales");
  return WithQuantAxis(in[0], shape, *axis);
}

TensorType Transpose(const Values& in, const Attrs& attrs) {
  const Ints& perm = attrs.List(kPerm);
  Expect(perm.size() == in[0].rank() && AreDistinctAxes(perm, in[0].rank()), in, "the permutation does not fit");
  Shape shape = Permute(in[0].shape(), perm);
  if (!in[0].quant() || !in[0].quant()->per_axis()) return Like(in[0], std::move(shape));
  return WithQuantAxis(in[0], std::move(shape), static_cast<int>(Inverse(perm)[in[0].quant()->axis]));
}

TensorType Slice(const Values& in, const Attrs& attrs) {
  const Ints& ranges = attrs.List(kRanges);
  Expect(AllAtLeast(ranges, 3 * in[0].rank(), -kMaxElements), in, "the ranges do not fit the rank");
  Shape shape = in[0].shape();
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t begin = ranges[3 * i], end = ranges[3 * i + 1], step = ranges[3 * i + 2];
    Expect(step != 0, in, "a step of zero");
    const int64_t count = std::max<int64_t>(step > 0 ? CeilDiv(end - begin, step) : CeilDiv(begin - end, -step), 0);
    const int64_t last = begin + (count - 1) * step;
    Expect(count == 0 || (std::min(begin, last) >= 0 && std::max(begin, last) < shape[i]), in, "a range is too long");
    shape[i] = count;
  }
  return Like(in[0], std::move(shape));
}

TensorType Concat(const Values& in, const Attrs& attrs) {
  ExpectOneType(in);
  const int axis = AxisOf(in, attrs);
  Shape shape = in[0].shape();
  int64_t total = 0;
  for (Value part : in) {
    if (part.rank() == in[0].rank()) total += shape[axis] = part.dim(axis);
    Expect(part.shape() == shape, in, "the parts differ on another axis");
  }
  shape[axis] = total;
  return Like(in[0], std::move(shape));
}

TensorType Tile(const Values& in, const Attrs& attrs) {
  Expect(AllAtLeast(attrs.List(kMultiples), in[0].rank(), 0), in, "the repeats do not fit the rank");
  Shape shape = in[0].shape();
  for (size_t i = 0; i < shape.size(); ++i) shape[i] *= attrs.List(kMultiples)[i];
  return Like(in[0], std::move(shape));
}

TensorType Pad(const Values& in, const Attrs& attrs) {
  const Ints& pads = attrs.List(kPadAmount);
  const int64_t scheme = attrs.Int(kScheme);
  Expect(AllAtLeast(pads, 2 * in[0].rank(), 0) && scheme >= kPadConstant && scheme <= kPadEdge, in, "bad padding");
  Shape shape = in[0].shape();
  for (size_t i = 0; i < shape.size(); ++i) shape[i] += pads[2 * i] + pads[2 * i + 1];
  Expect(scheme == kPadConstant || in[0].count() > 0 || Product(shape) == 0, in, "there is no edge to repeat");
  return Like(in[0], std::move(shape));
}

TensorType Gather(const Values& in, const Attrs& attrs) {
  ExpectIndices(in);
  const int axis = AxisOf(in, attrs);
  return Like(in[0], Join(Join(Part(in[0].shape(), 0, axis), in[1].shape()), Part(in[0].shape(), axis + 1)));
}

TensorType GatherElements(const Values& in, const Attrs& attrs) {
  ExpectIndices(in);
  const int axis = AxisOf(in, attrs);
  Expect(in[0].rank() == in[1].rank(), in, "the data and the indices differ in rank");
  for (int i = 0; i < in[0].rank(); ++i) Expect(i == axis || in[1].dim(i) <= in[0].dim(i), in, "too many indices");
  return Like(in[0], in[1].shape());
}

TensorType GatherNd(const Values& in, const Attrs& attrs) {
  ExpectIndices(in);
  const int64_t batch = attrs.Int(kBatchDims);
  Expect(batch >= 0 && batch < in[1].rank() && batch + in[1].dim(-1) <= in[0].rank() &&
             Part(in[0].shape(), 0, batch) == Part(in[1].shape(), 0, batch),
         in, "the indices do not fit the data");
  return Like(in[0], Join(Part(in[1].shape(), 0, in[1].rank() - 1), Part(in[0].shape(), batch + in[1].dim(-1))));
}

TensorType ScatterElements(const Values& in, const Attrs& attrs) {
  ExpectUpdates(in, attrs);
  Expect(GatherElements(in, attrs).shape == in[2].shape(), in, "the updates do not fit the indices");
  return in[0].type();
}

TensorType ScatterNd(const Values& in, const Attrs& attrs) {
  ExpectUpdates(in, attrs);
  Expect(GatherNd(in, {}).shape == in[2].shape(), in, "the updates do not fit the indices");
  return in[0].type();
}

TensorType SpaceToDepth(const Values& in, const Attrs& attrs) {
  const Ints& block = BlockOf(in, attrs);
  const Shape& x = in[0].shape();
  Expect(x[1] % block[0] == 0 && x[2] % block[1] == 0, in, "the block does not divide the image");
  return Like(in[0], {x[0], x[1] / block[0], x[2] / block[1], x[3] * block[0] * block[1]});
}

TensorType DepthToSpace(const Values& in, const Attrs& attrs) {
  const Ints& block = BlockOf(in, attrs);
  const Shape& x = in[0].shape();
  Expect(x[3] % Product(block) == 0, in, "the block does not divide the channels");
  return Like(in[0], {x[0], x[1] * block[0], x[2] * block[1], x[3] / Product(block)});
}

TensorType Reduce(const Values& in, const Attrs& attrs) {
  Expect(AreDistinctAxes(attrs.List(kAxes), in[0].rank()), in, "the axes do not fit");
  Shape shape;
  for (int i = 0; i < in[0].rank(); ++i) {
    if (!Contains(attrs.List(kAxes), i)) {
      shape.push_back(in[0].dim(i));
    } else if (attrs.Int(kKeepDims)) {
      shape.push_back(1);
    }
  }
  return Like(in[0], std::move(shape));
}

TensorType ArgExtreme(const Values& in, const Attrs& attrs) {
  const int axis = AxisOf(in, attrs);
  Expect(in[0].dim(axis) > 0, in, "the axis is empty");
  return {DType::kInt32, Reduce(in, attrs.With({kAxes, Ints{axis}})).shape};
}

TensorType AlongAxis(const Values& in, const Attrs& attrs) {
  AxisOf(in, attrs);
  return Like(in[0], in[0].shape());
}

TensorType TopK(const Values& in, const Attrs& attrs) {
  Expect(attrs.Int(kK) >= 0 && attrs.Int(kK) <= in[0].dim(-1), in, "k is larger than the axis");
  return Like(in[0], With(in[0].shape(), in[0].rank() - 1, attrs.Int(kK)));
}

TensorType TopKIndices(const Values& in, const Attrs& attrs) { return {DType::kInt32, TopK(in, attrs).shape}; }

TensorType Norm(const Values& in, const Attrs& attrs) {
  ExpectOneType(in);
  const int first = in[0].rank() - static_cast<int>(attrs.List(kAxes).size());
  Expect(first >= 0 && attrs.List(kAxes) == Iota(first, in[0].rank()), in, "the axes are not the last ones");
  for (size_t i = 1; i < in.size(); ++i) {
    Expect(in[i].shape() == Part(in[0].shape(), first), in, "gamma or beta does not fit the axes");
  }
  return Like(in[0], in[0].shape());
}

TensorType InstanceNorm(const Values& in, const Attrs&) {
  ExpectOneType(in);
  Expect(in[0].rank() == 4 && in[1].shape() == Shape{in[0].dim(3)} && in[2].shape() == in[1].shape(), in,
         "gamma or beta does not fit the channels");
  return Like(in[0], in[0].shape());
}

TensorType GroupNorm(const Values& in, const Attrs& attrs) {
  TensorType type = InstanceNorm(in, attrs);
  Expect(attrs.Int(kGroup) > 0 && in[0].dim(3) % attrs.Int(kGroup) == 0, in,
         "the channels do not make that many groups");
  return type;
}

TensorType Conv(const Values& in, const Attrs& attrs) {
  ExpectFilter(in, attrs);
  return Like(in[0], Windows(in, attrs, Part(in[1].shape(), 0, 2), attrs.List(kDilation), in[1].dim(3)));
}

TensorType TransposeConv(const Values& in, const Attrs& attrs) {
  ExpectFilter(in, attrs);
  const Ints &stride = attrs.List(kStride), &pads = attrs.List(kPadAmount), &extra = attrs.List(kOutputPadding);
  Expect(AllAtLeast(stride, 2, 1) && AllAtLeast(pads, 4, 0) && AllAtLeast(extra, 2, 0), in, "bad stride or padding");
  Shape shape{in[0].dim(0), 0, 0, in[1].dim(3)};
  for (int i = 0; i < 2; ++i) {
    shape[i + 1] = (in[0].dim(i + 1) - 1) * stride[i] + in[1].dim(i) - pads[2 * i] - pads[2 * i + 1] + extra[i];
  }
  return Like(in[0], std::move(shape));
}

TensorType Pool(const Values& in, const Attrs& attrs) {
  Expect(in[0].rank() == 4, in, "the image must have rank 4");
  return Like(in[0], Windows(in, attrs, attrs.List(kFilterSize), {1, 1}, in[0].dim(3)));
}

TensorType Resize(const Values& in, const Attrs& attrs) {
  const Shape& shape = attrs.List(kShape);
  Expect(in[0].rank() == 4 && shape.size() == 4 && shape[0] == in[0].dim(0) && shape[3] == in[0].dim(3) &&
             (in[0].count() > 0 || Contains(shape, 0)),
         in, "only the height and width of a picture can change");
  return Like(in[0], shape);
}

TensorType GridSample(const Values& in, const Attrs& attrs) {
  ExpectOneType(in);
  Expect(in[0].rank() == 4 && in[1].rank() == 4 && in[1].dim(0) == in[0].dim(0) && in[1].dim(3) == 2, in,
         "the grid does not fit the image");
  Expect(IsFloat(in[0].dtype()) || in[0].quant(), in, "the image holds plain integers");
  Expect(Contains({kSampleLinear, kSampleNearest}, attrs.Int(kMode)) &&
             Contains({kSampleZeros, kSampleBorder, kSampleReflection}, attrs.Int(kPaddingMode)),
         in, "unknown mode");
  return Like(in[0], With(in[1].shape(), 3, in[0].dim(3)));
}

TensorType Lrn(const Values& in, const Attrs& attrs) {
  Expect(in[0].rank() == 4 && (IsFloat(in[0].dtype()) || in[0].quant()), in, "needs an image of real numbers");
  Expect(AllAtLeast({attrs.Int(kRadius)}, 1, 0) && attrs.Int(kRegion) == 0, in, "a bad radius or region");
  return Like(in[0], in[0].shape());
}

TensorType MatMul(const Values& in, const Attrs& attrs) {
  ExpectOneType(in);
  Expect(in[0].rank() >= 2 && in[1].rank() >= 2, in, "both operands need rank 2 or more");
  const bool ta = attrs.Int(kTransposeA), tb = attrs.Int(kTransposeB);
  Expect(in[0].dim(ta ? -2 : -1) == in[1].dim(tb ? -1 : -2), in, "the inner sizes differ");
  Shape shape = Broadcast(Part(in[0].shape(), 0, in[0].rank() - 2), Part(in[1].shape(), 0, in[1].rank() - 2));
  shape.push_back(in[0].dim(ta ? -1 : -2));
  shape.push_back(in[1].dim(tb ? -2 : -1));
  Expect(in.size() < 3 || in[2].shape() == Shape{shape.back()}, in, "the bias does not fit the columns");
  return Like(in[0], std::move(shape));
}

TensorType BlockMatMul(const Values& in, const Attrs& attrs) {
  const int64_t bits = attrs.Int(kBits), block = attrs.Int(kBlockSize);
  Expect((bits == 2 || bits == 4 || bits == 8) && block > 0 && block < kMaxElements && block % 8 == 0, in,
         "bad bits or block size");
  const Shape grid{in[1].dim(0), CeilDiv(in[0].dim(-1), block)};
  Expect(in[1].dtype() == DType::kUInt8 && in[1].shape() == Join(grid, {block * bits / 8}) && in[2].shape() == grid &&
             in[3].shape() == grid && (in.size() < 5 || in[4].shape() == Shape{grid[0]}),
         in, "the weights, scales, zero points and bias do not fit");
  Values floats = in;
  floats.erase(floats.begin() + 1);
  ExpectOneType(floats);
  return Like(in[0], With(in[0].shape(), in[0].rank() - 1, grid[0]));
}

TensorType Loop(const Values& in, const Attrs& attrs) {
  const int64_t rounds = attrs.Int(kRounds), states = attrs.Int(kStates), scanned = attrs.Int(kScanned);
  Expect(in[0].is_constant() && AllAtLeast({rounds - 1, states, scanned}, 3, 0) && states + scanned < std::ssize(in),
         in, "a malformed loop");
  const std::unique_ptr<Graph> body = ReadLoopBody(in[0]->constant->Read());
  Expect(std::ssize(body->outputs) >= states, in, "the body returns too few values");
  for (int64_t i = 1; i < std::ssize(in); ++i) {
    Expect(!in[i].quant() && in[i].dtype() != DType::kFloat16, in, "an operand is quantized or fp16");
    if (i <= states) {
      Expect(in[i].type() == body->outputs[i - 1].type(), in, "a state changes its type");
    } else if (i <= states + scanned) {
      Expect(in[i].rank() > 0 && in[i].dim(0) == rounds, in, "a scanned operand has another number of rounds");
    }
  }
  for (Value input : body->Inputs()) {
    const int64_t i = input.attrs().Int(kIndex);
    Expect(i >= 0 && i < std::ssize(in), in, "the body reads an operand that is missing");
    const DType dtype = i == 0 ? DType::kInt64 : in[i].dtype();
    const Shape shape = i == 0 ? Shape() : Part(in[i].shape(), i > states && i <= states + scanned ? 1 : 0);
    Expect(input.dtype() == dtype && input.shape() == shape, in, "the body does not fit the operands");
  }
  return {DType::kUInt8, {LoopOffsets(*body, attrs).back()}};
}

TensorType LoopResult(const Values& in, const Attrs& attrs) {
  Expect(in[0].dtype() == DType::kUInt8 && in[0].rank() == 1, in, "the operand is not a loop's");
  return {DType::kUInt8, attrs.List(kShape)};
}

TensorType WindowSoftmax(const Values& in, const Attrs&) {
  Expect(in[0].rank() > 0 && BroadcastAll(in) == in[0].shape(), in, "the bounds do not fit the scores");
  for (Value bound : {in[1], in[2]}) {
    Expect(bound.dtype() == DType::kInt32 && !bound.quant() && (bound.rank() == 0 || bound.dim(-1) == 1), in,
           "a bound is not one int32 for each row");
  }
  return Like(in[0], in[0].shape());
}

TensorType Attention(const Values& in, const Attrs&) {
  using At = AttentionInputs;
  const At at(in.size());
  for (size_t i = 0; i < in.size(); ++i) {
    const bool is_index = i >= At::kExtents && i <= At::kSpans;
    Expect(in[i].type().element() == Element{is_index ? DType::kInt32 : DType::kFloat32} &&
               (is_index || in[i].rank() == 4),
           in, "needs float32 operands of rank 4, and int32 positions");
  }
  const Shape& queries = in[At::kQueries].shape();
  const int64_t batch = queries[0], groups = in[At::kCachedKeys].dim(1), width = in[At::kCachedValues].dim(3);
  Expect(groups > 0 && queries[1] % groups == 0, in, "the query heads are not a multiple of the cache's");
  const auto fit = [&](Value keys, Value values) {
    return keys.shape() == Shape{batch, groups, keys.dim(2), queries[3]} &&
           values.shape() == With(keys.shape(), 3, width);
  };
  Expect(fit(in[At::kCachedKeys], in[At::kCachedValues]) && (!at.has_new_rows || fit(in[At::kKeys], in[At::kValues])),
         in, "the keys and values do not fit the queries");
  Expect(in[At::kExtents].shape() == Shape{2} && in[At::kStarts].shape() == Shape{batch} &&
             in[At::kSpans].shape() == Shape{batch, queries[2], 2},
         in, "the extents, starts and spans do not fit the queries");
  for (int axis = 0; at.bias && axis < 3; ++axis) {
    const int64_t size = in[*at.bias].dim(axis);
    Expect(size == 1 || size == queries[axis], in, "the bias does not fit the queries");
  }
  return {DType::kFloat32, With(queries, 3, width)};
}

}  // namespace hb::rule
