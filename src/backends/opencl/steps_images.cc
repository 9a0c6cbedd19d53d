// The launches for depthwise convolution, pooling and resizing.
#include "backends/opencl/steps.h"

namespace hb::opencl {
namespace {

using enum AttrKey;

void RunOnPixels(Launch& launch, const Fusion& fusion, const DeviceView& result) {
  const Shape& shape = fusion.head.shape();
  launch.Int("channels", shape[3]);
  DefineFinish(launch, fusion, result, RowsOf(shape));
  launch.RunLight(Product(shape, 0, 3) * CeilDiv(shape[3], launch.width()));
}

// The mapping from output to input positions along `axis`, as the `grid` that kernels/resize.cl describes.
Ints GridOf(Value resize, int axis) {
  const int64_t from = resize.input(0).dim(axis), to = resize.dim(axis);
  if (resize.attrs().Int(kAlignCorners)) return {from - 1, 0, std::max<int64_t>(to - 1, 1), 0};
  return resize.attrs().Int(kHalfPixel) ? Ints{2 * from, from - to, 2 * to, 0} : Ints{from, 0, to, 0};
}

}  // namespace

void ReadImage(Launch& launch, Value node) {
  const DeviceView image = launch.builder().ViewOf(node.input(0));
  launch.Read("a", Sliced(Sliced(image, 1, 0, 1), 2, 0, 1), 3);
  launch.IntVector("image_size", Part(image.shape, 1, 3));
  launch.IntVector("image_strides", Part(image.strides, 1, 3));
  launch.IntVector("output_size", Part(node.shape(), 1, 3));
  if (node.is(Op::kResizeBilinear)) return;
  const Attrs& attrs = node.attrs();
  launch.IntVector("window", node.is(Op::kConv) ? Part(node.input(1).shape(), 0, 2) : attrs.List(kFilterSize));
  launch.IntVector("dilation", node.is(Op::kConv) ? attrs.List(kDilation) : Ints{1, 1});
  launch.IntVector("stride", attrs.List(kStride));
  launch.IntVector("padding", {attrs.List(kPadAmount)[0], attrs.List(kPadAmount)[2]});
}

void ReadRow(Launch& launch, std::string_view name, Value node, size_t index) {
  if (node.input(index)) launch.Read(name, launch.builder().ViewOf(node.input(index)), 0);
}

void AddWindow(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value node = fusion.head;
  Launch launch(builder, "window", builder.tuning().width);
  ReadImage(launch, node);
  launch.Define("TOTAL", node.is(Op::kAvgPool) ? "float" : LaneOf(node.dtype()));
  launch.Define("START", node.is(Op::kMaxPool) ? IdentityOf(Op::kReduceMax, node.dtype()) : "0");
  if (node.is(Op::kConv)) {
    launch.Define("DEPTHWISE");
    launch.Read("filter", builder.ViewOf(node.input(1)), 3);
    ReadRow(launch, "bias", node, 2);
  } else if (node.is(Op::kAvgPool)) {
    launch.Define("AVERAGE");
    launch.Int("counts_padding", node.attrs().Int(kCountPad));
  } else {
    launch.Define("MAXIMUM");
  }
  RunOnPixels(launch, fusion, result);
}

void AddResize(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Launch launch(builder, "resize", builder.tuning().width);
  ReadImage(launch, fusion.head);
  launch.IntVector("grid_y", GridOf(fusion.head, 1));
  launch.IntVector("grid_x", GridOf(fusion.head, 2));
  RunOnPixels(launch, fusion, result);
}

}  // namespace hb::opencl
