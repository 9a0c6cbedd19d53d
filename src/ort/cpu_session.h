// A session of our own on ONNX Runtime's CPU provider, for shapes at which no backend can run a partition.
#pragma once

#include "onnx/model.h"
#include "runtime/run_args.h"

namespace hb::ort {

// Opens a session for `model`, and returns a function that runs it on the calling thread. Several threads may call that
// at once. Opening and running both throw Error with ONNX Runtime's reason.
RunFunction OpenOnCpuProvider(const onnx::Model& model);

}  // namespace hb::ort
