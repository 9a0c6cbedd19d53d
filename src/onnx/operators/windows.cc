#include "onnx/operators/windows.h"

#include "onnx/operators/compose.h"

namespace hb::onnx {

AutoPad ReadAutoPad(Import& op) {
  if (op.Text("auto_pad", "").empty()) return kExplicit;
  return static_cast<AutoPad>(op.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
}

Window ReadSlides(Import& op, const Ints& kernel) {
  const size_t rank = kernel.size();
  const auto read = [&](std::string_view name, size_t count, int64_t least) {
    const Ints given = op.List(name, Ints{});
    return given.empty() ? Ints(count, least) : Sizes(given, count, least, name);
  };
  const Ints sizes = Sizes(kernel, rank, 1, "kernel_shape"), strides = read("strides", rank, 1);
  const Ints dilations = read("dilations", rank, 1), pads = read("pads", 2 * rank, 0);
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    window.push_back({sizes[i], strides[i], sizes[i] > 1 ? dilations[i] : 1, pads[i], pads[rank + i]});
    Size(window.back().span(), 1, "the size of a dilated window");
  }
  return window;
}

Window ReadWindow(Import& op, const Ints& image, const Ints& kernel) {
  Window window = ReadSlides(op, Sizes(kernel, image.size(), 1, "kernel_shape"));
  const AutoPad auto_pad = ReadAutoPad(op);
  const bool ceil_mode = op.Flag("ceil_mode");
  for (size_t i = 0; i < window.size(); ++i) {
    Slide& slide = window[i];
    if (auto_pad != kExplicit) {
      const int64_t reach = (CeilDiv(image[i], slide.stride) - 1) * slide.stride + slide.span();
      const int64_t total = auto_pad == kValid ? 0 : std::max<int64_t>(reach - image[i], 0);
      slide.before = auto_pad == kSameLower ? total - total / 2 : total / 2;
      slide.after = total - slide.before;
    }
    const int64_t room = image[i] + slide.before + slide.after - slide.span();
    const int64_t reach = room + (ceil_mode ? slide.stride - 1 : 0);
    Require(reach >= 0, "a window of {} is larger than the padded size {}", slide.span(), room + slide.span());
    slide.count = reach / slide.stride + 1;
    // No window may start in the padding at the end.
    if (ceil_mode && (slide.count - 1) * slide.stride >= image[i] + slide.before) --slide.count;
    slide.overhang = (slide.count - 1) * slide.stride - room;
    if (slide.overhang <= -slide.stride) slide.after = std::max<int64_t>(slide.after + slide.overhang, 0);
    slide.overhang = std::max<int64_t>(slide.overhang, 0);
    slide.may_overhang = ceil_mode && slide.stride > 1;
  }
  return window;
}

Ints Each(const Window& window, int64_t Slide::*field) {
  Ints values;
  for (const Slide& slide : window) values.push_back(slide.*field);
  return values;
}

Attrs SlideAttrs(const Window& window) {
  Ints pads;
  for (const Slide& slide : window) pads.insert(pads.end(), {slide.before, slide.after + slide.overhang});
  return {{AttrKey::kStride, Each(window, &Slide::stride)}, {AttrKey::kPadAmount, std::move(pads)}};
}

Value Tap(Value padded, int axis, const Slide& slide, int64_t tap) {
  const int64_t begin = tap * slide.dilation;
  return Slice(padded, axis, begin, begin + (slide.count - 1) * slide.stride + 1, slide.stride);
}

}  // namespace hb::onnx
