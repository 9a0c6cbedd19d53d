// The option shape_buckets, for one partition: inputs are padded up to a few sizes, so that few shapes are compiled.
#pragma once

#include "ir/type.h"

namespace hb {

// One named dimension and the sizes that it is padded to.
struct Bucket {
  // An axis of one of the partition's inputs or outputs. Stored formats hold its bytes.
  struct Axis {
    int32_t tensor, axis;
  };
  std::string dim;
  Ints sizes;  // ascending
  std::vector<Axis> inputs;
  // The output axes that are as long as the dimension. Only a context model needs them: it has no graph left from which
  // the unpadded shapes could be inferred.
  std::vector<Axis> outputs;
};
using Buckets = std::vector<Bucket>;

}  // namespace hb
