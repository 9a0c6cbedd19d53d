#pragma once

#include <atomic>
#include <deque>

#include "qnn/client/context.h"
#include "qnn/codec/tensor.h"

namespace hb {

// A stage's QNN graph, ready to execute. A run that is left behind at its deadline keeps it alive.
struct LoadedStage {
  std::shared_ptr<qnn::Context> context;
  std::string graph;
  std::deque<qnn::OwnedTensor> descriptions;  // of the inputs, then the outputs, without data
  std::atomic<bool> is_stuck = false;         // a run of it never returned
};

}  // namespace hb
