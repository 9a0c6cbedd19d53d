#include "padding/padded.h"

namespace hb::padding {

Layout Simplified(const Layout& layout) {
  Layout fewest;
  for (const Extent& factor : layout) {
    if (factor[0] == 1) continue;
    if (fewest.empty() || Varies(factor)) {
      fewest.push_back(factor);
    } else {
      for (int64_t& size : fewest.back()) size *= factor[0];
    }
  }
  return fewest.size() == 1 && !Varies(fewest[0]) ? Layout() : fewest;
}

Ints PlacesOf(const Layout& layout, size_t sample) {
  Ints places{0};
  for (const Extent& factor : layout) {
    Ints longer;
    longer.reserve(places.size() * factor[sample]);
    for (const int64_t outer : places) {
      for (int64_t i = 0; i < factor[sample]; ++i) longer.push_back(outer * factor[0] + i);
    }
    places = std::move(longer);
  }
  return places;
}

}  // namespace hb::padding
