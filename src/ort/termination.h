// Makes RunOptions.terminate work in the middle of a run.
//
// ONNX Runtime looks at that flag only between nodes, but we fuse a whole model into one node, and a plugin cannot read
// the flag. So the Python package gives each RunOptions a number, as the run option "hexbridge.run_options_id", and
// calls the exported function HexbridgeTerminate with that number when the flag is set.
#pragma once

#include <atomic>

#include "ort/api.h"

namespace hb::ort {

// Between these calls, the calling thread's run can be terminated. `options` may be null.
void BeginTerminableRun(const OrtRunOptions* options);
void EndTerminableRun();
// The flag of the calling thread's run; null if it has none.
const std::atomic<bool>* TerminateFlag();

}  // namespace hb::ort
