// Running a program that was compiled for larger inputs than a run has.
#pragma once

#include "runtime/run_args.h"

namespace hb {

// Pads the inputs with zeros to those of `capacity`, adds `feeds` as the rest, calls `run`, and cuts its outputs to
// `output_shapes`.
void RunPadded(const RunArgs& args, const InputSpecs& capacity, std::span<const Blob> feeds,
               std::span<const Shape> output_shapes, const RunFunction& run);

}  // namespace hb
