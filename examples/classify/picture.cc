#include "picture.h"

#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

namespace {

constexpr float kMean[] = {0.485F, 0.456F, 0.406F}, kDeviation[] = {0.229F, 0.224F, 0.225F};

struct Span {
  int begin, end;
};

// The source pixels under output pixel `index` of `count`, when each covers `step` of them and both images share a
// center.
Span Under(int index, int count, int source_count, double step) {
  const double start = (source_count - count * step) / 2 + index * step;
  const int begin = std::clamp(static_cast<int>(start), 0, source_count - 1);
  return {begin, std::clamp(static_cast<int>(start + step), begin + 1, source_count)};
}

}  // namespace

std::vector<float> LoadPicture(const std::string& path, int height, int width) {
  int columns = 0, rows = 0;
  const std::unique_ptr<stbi_uc[], void (*)(void*)> pixels(stbi_load(path.c_str(), &columns, &rows, nullptr, 3),
                                                           stbi_image_free);
  if (!pixels) throw std::runtime_error("cannot read the picture " + path + ": " + stbi_failure_reason());

  const double step = std::min(static_cast<double>(rows) / height, static_cast<double>(columns) / width);
  const auto average = [&](int channel, Span down, Span across) {
    float sum = 0;
    for (size_t row = down.begin; row < static_cast<size_t>(down.end); ++row) {
      for (int column = across.begin; column < across.end; ++column)
        sum += pixels[(row * columns + column) * 3 + channel];
    }
    return sum / 255 / static_cast<float>((down.end - down.begin) * (across.end - across.begin));
  };
  std::vector<float> planes;
  for (int channel = 0; channel < 3; ++channel) {
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) {
        const float value = average(channel, Under(y, height, rows, step), Under(x, width, columns, step));
        planes.push_back((value - kMean[channel]) / kDeviation[channel]);
      }
    }
  }
  return planes;
}
