// Compiling a partition for shapes that first appear in a run.
//
// By default our CPU backend answers such shapes until the backend's graph is ready.
//
// ONNX Runtime cannot take nodes back once a session is open, and a refusal may show only at real shapes. Unless CPU
// fallback is disabled, such shapes run on our CPU backend or, failing that, in a session of their own on ONNX
// Runtime's CPU provider.
#pragma once

#include "session/loader.h"
#include "tiers/background.h"

namespace hb {

// Opens a model on ONNX Runtime's CPU provider.
using OpenOnOrt = std::function<RunFunction(const onnx::Model& model)>;

// For one partition. Only one thread at a time may call Compile.
class ShapeCompiler {
 public:
  // `open_on_ort` is null if CPU fallback is disabled, and `background` if a run waits for the compiler.
  ShapeCompiler(const Target& target, OpenOnOrt open_on_ort, Background* background, const Loader& loader,
                Report& report, Diagnostics& diagnostics)
      : target_(target),
        open_on_ort_(std::move(open_on_ort)),
        background_(background),
        loader_(loader),
        report_(report),
        diagnostics_(diagnostics) {}

  // The result must not outlive this object. A padded subgraph has no fallback, since its true shapes may do.
  // `serves_others` tells whether runs of other sizes will use the graph too. `sample` are the inputs of its first run,
  // if they are known.
  RunFunction Compile(const Subgraph& subgraph, const InputSpecs& inputs, bool serves_others,
                      std::span<const InputTensor> sample = {});

  // On our CPU backend, a program for guessed sizes, which must never run. Its packed weights serve all shapes. Null
  // where there is none, or it would not pay.
  ExecutablePtr PackWeights(const Subgraph& subgraph) const;

 private:
  RunFunction CompileInBackground(const Subgraph& subgraph, const InputSpecs& inputs, bool serves_others);
  RunFunction CompileOrFallBack(const Subgraph& subgraph, const InputSpecs& inputs);
  RunFunction CompileOnAnyBackend(const Subgraph& subgraph, const InputSpecs& inputs);
  RunFunction FallBackToOrt(const Subgraph& subgraph, const Error& refusal);

  const Target& target_;
  const OpenOnOrt open_on_ort_;
  Background* const background_;
  const Loader& loader_;
  Report& report_;
  Diagnostics& diagnostics_;
  bool has_begun_ = false;  // to compile in the background
  RunFunction on_ort_;      // one session serves every shape
  std::atomic<bool> has_warned_of_cpu_ = false, has_warned_of_ort_ = false;
};

}  // namespace hb
