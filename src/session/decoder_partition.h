// A partition that is a decoder: it keeps the graphs of the layers, and compiles those that steps ask for.
#pragma once

#include <list>

#include "decoder/capacities.h"
#include "decoder/recognition.h"
#include "decoder/step.h"
#include "session/shape_compiler.h"

namespace hb {

// What a session decides for its decoders.
struct DecoderSettings {
  const Target& target;
  decoder::DeclaredCapacities capacities;
  bool has_deadline;  // run_timeout_s may copy a graph's inputs at their declared sizes, so none can be read in place
  size_t most_kept;   // how many graphs stay compiled
};

class DecoderPartition {
 public:
  // Null unless the subgraph is a decoder, or has one as a branch. If it has caches and is none, the user is told why.
  static std::unique_ptr<DecoderPartition> Open(const Subgraph& subgraph, const DecoderSettings& settings,
                                                const std::function<std::unique_ptr<ShapeCompiler>()>& make_compiler,
                                                Diagnostics& diagnostics);

  // Returns false, with no output asked for, if the run is no step of a decoder. On any number of threads.
  bool Run(const RunArgs& args);

 private:
  using GraphPtr = std::shared_ptr<const RunFunction>;

  DecoderPartition(const Subgraph& subgraph, std::shared_ptr<const decoder::Decoder> decoder,
                   const DecoderSettings& settings, Diagnostics& diagnostics);

  GraphPtr Find(const decoder::GraphKey& key);
  GraphPtr FindOrCompile(const decoder::GraphKey& key, std::span<const InputTensor> inputs);

  const std::string name_;
  const std::shared_ptr<const decoder::Decoder> decoder_;
  const DecoderSettings settings_;
  Diagnostics& diagnostics_;
  std::optional<std::pair<size_t, bool>> branch_;  // the input that chooses it, and its value for that
  std::unique_ptr<ShapeCompiler> compiler_;
  std::atomic<bool> has_declined_ = false;

  std::mutex mutex_;
  std::list<std::pair<decoder::GraphKey, GraphPtr>> graphs_;  // the latest first
  std::mutex compile_mutex_;                                  // it also guards `refusals_`
  std::map<decoder::GraphKey, std::string> refusals_;
  decoder::Runner runner_;
};

}  // namespace hb
