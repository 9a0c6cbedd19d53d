// Convolutions of any rank. The primitives have two spatial axes, so each further axis is decomposed into
// its taps, which are the positions in the kernel.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/windows.h"

namespace hb::onnx {
namespace {

using enum AttrKey;
using Convolution = Value (*)(Value x, Value filter, Value bias, const Window& window, int64_t groups);

Values Operands(Value x, Value filter, Value bias) { return bias ? Values{x, filter, bias} : Values{x, filter}; }

Value WithHeightOne(Convolution convolve, Value x, Value filter, Value bias, const Slide& slide, int64_t groups) {
  return Take(convolve(Unsqueeze(x, 1), Unsqueeze(filter, 0), bias, {Slide{}, slide}, groups), 1, 0);
}

// Removes the first spatial axis, which must be padded already, with no partial sums to quantize. The axis is merged
// into the batch, and what each of its taps sees becomes further channels of each group.
Value StackTaps(Convolution convolve, Value x, Value filter, Value bias, const Window& window, int64_t groups) {
  const Shape image = Join({x.dim(0) * window[0].count}, Part(x.shape(), 2, x.rank() - 1));
  const int64_t taps = Steps(window[0].size), depth = filter.dim(-2);
  Require(x.dim(-1) == groups * depth, "the filter does not fit the channels and groups");
  const Shape grouped = groups == 1 ? Join(image, {depth}) : Shape{Product(image), groups, depth};
  Values seen;
  for (int64_t tap = 0; tap < taps; ++tap) seen.push_back(Reshape(Tap(x, 1, window[0], tap), grouped));
  filter =
      Reshape(MoveAxis(filter, 0, -3), Join(Part(filter.shape(), 1, window.size()), {taps * depth, filter.dim(-1)}));
  Value y = convolve(Reshape(Concat(std::move(seen), -1), Join(image, {taps * x.dim(-1)})), filter, bias,
                     Window(window.begin() + 1, window.end()), groups);
  return Reshape(y, Join({x.dim(0), window[0].count}, Part(y.shape(), 1)));
}

// Removes the first spatial axis, which must be padded already. For each of its taps, the axis is merged into the batch
// and `convolve` handles the others; the results are summed.
Value SumOverTaps(Convolution convolve, Value x, Value filter, Value bias, const Window& window, int64_t groups) {
  Steps(Product(filter.shape(), 0, window.size() - 2));
  const Window rest(window.begin() + 1, window.end());
  Value sum;
  for (int64_t tap = 0; tap < window[0].size; ++tap) {
    Value planes = Reshape(Tap(x, 1, window[0], tap), Join({x.dim(0) * window[0].count}, Part(x.shape(), 2)));
    sum = Plus(sum, convolve(planes, Take(filter, 0, tap), tap == 0 ? bias : Value(), rest, groups));
  }
  return Reshape(sum, Join({x.dim(0), window[0].count}, Part(sum.shape(), 1)));
}

// A transposed convolution of a channels-last image. The window's `before` and `after` crop the result, and may be
// negative. The filter must be dilated already.
template <auto kRemoveAxis>
Value TransposeConvolve(Value x, Value filter, Value bias, const Window& window, int64_t groups) {
  if (window.size() == 1) return WithHeightOne(TransposeConvolve<kRemoveAxis>, x, filter, bias, window[0], groups);
  if (window.size() > 2) {
    const Slide& first = window[0];
    x = PadAxis(Dilate(x, 1, first.stride), 1, first.size - 1 - first.before, first.size - 1 - first.after);
    Window forwards = window;
    forwards[0] = {.size = first.size, .count = x.dim(1) - first.size + 1};
    return kRemoveAxis(TransposeConvolve<kRemoveAxis>, x, Reverse(filter, 0), bias, forwards, groups);
  }
  Ints crops, extra, border{0, 0};
  for (const Slide& slide : window) {
    const int64_t more = std::max<int64_t>(-slide.after, 0);
    crops.insert(crops.end(), {std::max<int64_t>(slide.before, 0), std::max<int64_t>(slide.after, 0)});
    extra.push_back(more < slide.stride ? more : 0);
    border.insert(border.end(), {std::max<int64_t>(-slide.before, 0), more - extra.back()});
  }
  const bool bordered = border != Ints(6, 0);
  Value y =
      Make(Op::kTransposeConv, Operands(x, filter, bordered ? Value() : bias),
           {{kStride, Each(window, &Slide::stride)}, {kPadAmount, crops}, {kOutputPadding, extra}, {kGroup, groups}});
  return bordered ? Plus(Pad(y, Join(border, {0, 0})), bias) : y;
}

// A convolution of one volume, with a layer for each plane of the result. The planes lie below each other in one image,
// which the NPU cuts and joins much faster than it does a batch. Taps that see only padding are left out, and the
// result is null if a plane has no others.
Value PlaneByPlane(Value x, Value filter, Value bias, const Window& window) {
  const Slide& slide = window[0];
  const int64_t height = x.dim(2);
  Value image = Reshape(x, {1, x.dim(1) * height, x.dim(3), x.dim(4)});
  Values results;
  for (int64_t i = 0; i < slide.count; ++i) {
    Values seen;
    int64_t end = 0;
    for (int64_t tap = 0; tap < Steps(slide.size); ++tap) {
      const int64_t plane = i * slide.stride + tap * slide.dilation - slide.before;
      if (plane < 0 || plane >= x.dim(1)) continue;
      seen.push_back(Slice(image, 1, plane * height, (plane + 1) * height));
      end = tap + 1;
    }
    if (seen.empty()) return {};
    const Shape flat{filter.dim(1), filter.dim(2), std::ssize(seen) * filter.dim(3), filter.dim(4)};
    Value taps = Reshape(MoveAxis(Slice(filter, 0, end - std::ssize(seen), end), 0, 2), flat);
    results.push_back(ConvolveChannelsLast(Concat(std::move(seen), 3), taps, bias, {window[1], window[2]}, 1));
  }
  const Shape shape = Join({1, slide.count}, Part(results[0].shape(), 1));
  return Reshape(Concat(std::move(results), 1), shape);
}

Value ConvolveStacked(Value x, Value filter, Value bias, const Window& window, int64_t groups) {
  if (window.size() <= 2) return ConvolveChannelsLast(x, filter, bias, window, groups);
  return StackTaps(ConvolveStacked, PadAxis(x, 1, window[0].before, window[0].after), filter, bias, window, groups);
}

Value ConvolveForNpu(Value x, Value filter, Value bias, const Window& window, int64_t groups) {
  constexpr int64_t kMostPlanes = 64;
  const bool is_one_volume = window.size() == 3 && x.dim(0) == 1 && x.count() > 0 && groups == 1;
  if (is_one_volume && window[0].count > 0 && window[0].count <= kMostPlanes && MaySimplify(x)) {
    if (Value y = PlaneByPlane(x, filter, bias, window)) return y;
  }
  return ConvolveStacked(x, filter, bias, window, groups);
}

Ints KernelOf(Import& op, Value x, Value weights) {
  RequireRank(x, 3, kMaxRank);
  RequireRank(weights, x.rank());
  Ints kernel = Part(weights.shape(), 2);
  Require(op.List("kernel_shape", kernel) == kernel, "kernel_shape is not the shape of the weights");
  return kernel;
}

Value ConvTranspose(Import& op) {
  Value x = op.Input(0), weights = op.Input(1);
  const Ints kernel = KernelOf(op, x, weights);
  const int rank = static_cast<int>(kernel.size());
  const int64_t groups = Size(op.Int("group", 1), 1, "group");
  Value filter;
  if (groups == 1) {
    filter = Transpose(weights, Join(Iota(2, rank + 2), {0, 1}));
  } else {
    const int64_t depth = weights.dim(0) / groups;
    filter = Transpose(Reshape(weights, {groups, depth, weights.dim(1), Product(kernel)}), {3, 1, 0, 2});
    filter = Reshape(filter, Join(kernel, {depth, groups * weights.dim(1)}));
  }
  Window window = ReadSlides(op, kernel);
  const AutoPad auto_pad = ReadAutoPad(op);
  const Ints extra = Sizes(op.List("output_padding", Ints(rank, 0)), rank, 0, "output_padding");
  Ints wanted = op.List("output_shape", Ints{});
  if (wanted.size() == rank + 2) wanted = Part(wanted, 2);
  if (!wanted.empty()) Sizes(wanted, rank, 0, "output_shape");
  for (int i = 0; i < rank; ++i) {
    Slide& slide = window[i];
    filter = Dilate(filter, i, slide.dilation);
    slide.size = slide.span();
    slide.dilation = 1;
    if (!wanted.empty() || auto_pad != kExplicit) {
      const int64_t whole = (x.dim(i + 2) - 1) * slide.stride + slide.size + extra[i];
      const int64_t same = std::min(whole, x.dim(i + 2) * slide.stride);
      const int64_t total = whole - (!wanted.empty() ? wanted[i] : auto_pad == kValid ? whole : same);
      slide.before = std::max<int64_t>(auto_pad == kSameUpper ? total / 2 : total - total / 2, 0);
      slide.after = total - slide.before;
    }
    slide.after -= extra[i];
  }
  const Convolution convolve =
      PrefersWholeOperators(op) ? TransposeConvolve<StackTaps> : TransposeConvolve<SumOverTaps>;
  return MoveAxis(convolve(MoveAxis(x, 1, -1), filter, op.Optional(2), window, groups), -1, 1);
}

Value Conv(Import& op) { return Convolve(op, op.Input(0), op.Input(1), op.Optional(2)); }

Value FusedConv(Import& op) {
  return Activate(Plus(Conv(op), op.Optional(3)), op.Text("activation", ""), op.Reals("activation_params"));
}

Values CausalConvWithState(Import& op) {
  Value x = op.Input(0), weights = op.Input(1);
  RequireRank(x, 3);
  RequireRank(weights, 3);
  const Slide slide{.size = Size(weights.dim(2), 1, "the kernel's size"),
                    .dilation = Size(op.Int("dilation", 1), 1, "dilation")};
  const int64_t length = x.dim(2), history = Size(slide.span() - 1, 0, "the state's size");
  const std::string activation = op.Text("activation", "none");
  if (op.HasInput(3)) RequireShape(op.Input(3), With(x.shape(), 2, history));
  Value padded = op.HasInput(3) ? Concat({op.Input(3), x}, 2) : PadAxis(x, 2, history, 0);
  if (length > 0) {
    x = ConvolveChannelsLast(MoveAxis(padded, 1, -1), Transpose(weights, {2, 1, 0}), op.Optional(2), {slide}, x.dim(1));
    x = MoveAxis(Activate(x, activation, {}), -1, 1);
  }
  return {x, Slice(padded, 2, length, length + history)};
}

void CheckContribCausalConv(Import& op) {
  if (op.Int("ndim", 1) != 1 || op.Int("state_channels_last", -1) > 0)
    Refuse("only channels-first sequences are supported");
  for (const char* name : {"channels_last", "input_channel_offset", "input_channels", "state_length",
                           "state_update_capacity", "state_window"}) {
    if (op.Int(name, 0) != 0) Refuse(RefusalKind::kUnsupportedFeature, "{} is not supported", name);
  }
  CheckActivation(op);
}

// Each tap's block of columns is spread out by the stride and added at its offset.
Value Col2Im(Import& op) {
  Value x = op.Input(0);
  RequireRank(x, 3);
  const Ints image = Sizes(op.ConstantInts(1), op.RawInput(1).count(), 1, "image_shape"), block = op.ConstantInts(2);
  Verify({x.dtype(), block});
  const Window window = ReadWindow(op, image, block);
  const int64_t taps = Steps(Product(block)), channels = x.dim(1) / taps;
  const Ints places = StridesOf(block);
  x = Reshape(x, Join({x.dim(0) * channels, taps}, Each(window, &Slide::count)));
  Value sum;
  for (int64_t tap = 0; tap < taps; ++tap) {
    Value part = Take(x, 1, tap);
    for (int i = 0; i < std::ssize(window); ++i) {
      const Slide& slide = window[i];
      const int64_t offset = tap / places[i] % slide.size * slide.dilation;
      part = Dilate(part, i + 1, slide.stride);
      part = PadAxis(part, i + 1, offset, slide.before + image[i] + slide.after - offset - part.dim(i + 1));
    }
    sum = Plus(sum, part);
  }
  for (int i = 0; i < std::ssize(window); ++i) sum = PadAxis(sum, i + 1, -window[i].before, -window[i].after);
  return Reshape(sum, Join({op.RawInput(0).dim(0), channels}, image));
}

}  // namespace

Value ConvolveChannelsLast(Value x, Value filter, Value bias, const Window& window, int64_t groups) {
  if (window.size() == 1) return WithHeightOne(ConvolveChannelsLast, x, filter, bias, window[0], groups);
  if (window.size() > 2) {
    return SumOverTaps(ConvolveChannelsLast, PadAxis(x, 1, window[0].before, window[0].after), filter, bias, window,
                       groups);
  }
  return Make(Op::kConv, Operands(x, filter, bias),
              SlideAttrs(window).With({kDilation, Each(window, &Slide::dilation)}).With({kGroup, groups}));
}

Value Convolve(Import& op, Value x, Value weights, Value bias) {
  const int64_t groups = op.Int("group", 1);
  const Window window = ReadWindow(op, Part(x.shape(), 2), KernelOf(op, x, weights));
  Value filter = Transpose(weights, Join(Iota(2, x.rank()), {1, 0}));
  // On our CPU backend, a copy of few channels costs less than passing partial sums through memory.
  const bool is_cheaper = op.dialect() == Dialect::kOwnCpu && x.dim(1) < 16 && MaySimplify(x);
  const bool stacks = op.dialect() == Dialect::kQnnIntegers || is_cheaper;
  Convolution convolve = stacks ? ConvolveStacked : ConvolveChannelsLast;
  // HTP's compiler fails on the planes of an integer convolution.
  if (PrefersWholeOperators(op) && IsFloat(x.dtype())) convolve = ConvolveForNpu;
  return MoveAxis(convolve(MoveAxis(x, 1, -1), filter, bias, window, groups), -1, 1);
}

Rows ConvolutionRows() {
  return {
      {"CausalConvWithState", 27, CausalConvWithState},
      {"Col2Im", 18, Col2Im, {1, 2}},
      {"Conv", 1, Conv},
      {"ConvTranspose", 1, ConvTranspose},
      {"com.microsoft.CausalConvWithState",
       1,
       CausalConvWithState,
       {},
       "as the standard's operator",
       CheckContribCausalConv},
      {"com.microsoft.FusedConv", 1, FusedConv, {}, {}, CheckActivation},
  };
}

}  // namespace hb::onnx
