// Learning how a decoder's shapes follow from its lengths. Importers know only concrete shapes, so the model is
// imported at two sets of small lengths, chosen so that no two formulas agree at both.
#pragma once

#include "decoder/caches.h"

namespace hb::decoder {

struct Samples {
  std::array<Lengths, 2> lengths;
  std::vector<std::optional<OpenType>> types;  // by value; null where no formula fits
  std::vector<onnx::TensorAttribute> folded;   // by value, at the first lengths; with no bytes unless it is a constant
  std::vector<bool> has_products;              // by node: it has a convolution or a matrix product of some depth

  // The type of the value `id` of `model`. Throws Unsupported if no formula fits.
  const OpenType& TypeOf(const onnx::Model& model, int id) const;
};

// The names of open dimensions only tell which are equal. What each one counts is found by trying. Throws Unsupported.
Samples TakeSamples(const onnx::Model& model, const FoundCaches& caches);

}  // namespace hb::decoder
