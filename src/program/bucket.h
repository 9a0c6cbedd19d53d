// The option shape_buckets as version 1 of a context model's metadata has it, for one partition.
#pragma once

#include <string>
#include <vector>

#include "ir/type.h"

namespace hb {

// One named dimension and the sizes that it is padded to, with zeros.
struct Bucket {
  // An axis of one of the partition's inputs or outputs. Stored formats hold its bytes.
  struct Axis {
    int32_t tensor, axis;
  };

  std::string dim;
  Ints sizes;                         // ascending
  std::vector<Axis> inputs, outputs;  // the axes that are as long as the dimension
};
using Buckets = std::vector<Bucket>;

}  // namespace hb
