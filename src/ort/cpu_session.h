// A session of our own on ONNX Runtime's CPU provider, for shapes at which no backend can run a partition.
#pragma once

#include "onnx/model.h"
#include "runtime/run_args.h"

namespace hb::ort {

// The result runs `model` on the calling thread, and may be called by several. Both throw Error with ONNX Runtime's
// reason.
RunFunction OpenOnCpuProvider(const onnx::Model& model);

}  // namespace hb::ort
