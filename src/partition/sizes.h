// Sizes for a model's symbolic dimensions: those that the user declares, and buckets.
#pragma once

#include <map>

#include "base/log.h"
#include "onnx/model.h"
#include "partition/settings.h"

namespace hb {

// One set of sizes from the option `shapes`.
struct Sizes {
  std::map<std::string, int64_t> dims;
  std::map<std::string, Shape> inputs;

  // Null if a dimension has no size here. Exporters name some dimensions by a sum or a product of others.
  std::optional<int64_t> Of(const onnx::Dim& dim) const;
  // Null unless the element type and every dimension are known.
  std::optional<TensorType> TypeOf(const onnx::ValueInfo& value) const;
};

// From shape_buckets: the sizes of each dimension, ascending. Throws InvalidArgument.
using BucketSizes = std::map<std::string, Ints>;
BucketSizes ParseBuckets(const PartitionSettings& settings, const onnx::Model& model);

// The sets of sizes to compile when the session is created: one for a model with fixed shapes, else those of the
// option `shapes`. For a context model each is repeated for every bucket, and there must be at least one.
std::vector<Sizes> DeclaredSizes(const PartitionSettings& settings, const onnx::Model& model, const Logger& log);

}  // namespace hb
