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
  decoder::Storage mirror;
  bool reads_in_place;
  size_t most_kept;  // how many graphs stay compiled, beside those that are added
};

// A decoder that a subgraph is, or has as a branch.
struct FoundDecoder {
  std::shared_ptr<const decoder::Decoder> decoder;  // null if there is none
  std::optional<std::pair<size_t, bool>> branch;    // the input that chooses it, and its value for that
  std::string obstacle;                             // why a subgraph with caches is no decoder
};

FoundDecoder FindDecoder(const Subgraph& subgraph);

class DecoderPartition {
 public:
  // One that compiles what it lacks.
  DecoderPartition(std::string name, FoundDecoder found, std::unique_ptr<ShapeCompiler> compiler,
                   const DecoderSettings& settings, Diagnostics& diagnostics);
  // One from a context model, which has only the graphs that are added.
  DecoderPartition(std::string name, std::shared_ptr<const decoder::Form> form, const DecoderSettings& settings,
                   Diagnostics& diagnostics);

  // Before the first run. What is added is never evicted.
  void Add(const decoder::GraphKey& key, RunFunction graph);

  // On our CPU backend, plans for a token. That packs the weights, which the first prompt would otherwise wait for.
  void PlanAhead();
  // Returns false, with no output asked for, if the run is no step of a decoder. One from a context model throws
  // InvalidArgument instead. On any number of threads.
  bool Run(const RunArgs& args);

 private:
  using GraphPtr = std::shared_ptr<const RunFunction>;

  int64_t CapacityFor(int64_t rows, const Ints& declared, int64_t (*ladder)(int64_t)) const;
  GraphPtr Find(const decoder::GraphKey& key);
  GraphPtr FindOrCompile(const decoder::GraphKey& key, std::span<const InputTensor> inputs);

  const std::string name_;
  const std::shared_ptr<const decoder::Form> form_;
  const DecoderSettings settings_;
  Diagnostics& diagnostics_;
  FoundDecoder found_;
  std::unique_ptr<ShapeCompiler> compiler_;
  std::map<decoder::GraphKey, GraphPtr> added_;
  std::atomic<bool> has_declined_ = false;

  std::mutex mutex_;
  std::list<std::pair<decoder::GraphKey, GraphPtr>> recent_;  // the latest first
  std::mutex compile_mutex_;                                  // it also guards `refusals_`
  std::map<decoder::GraphKey, std::string> refusals_;
  decoder::Runner runner_;
};

// Tells the user that a decoder is compiled as any other model is. On our CPU backend a plan for each shape is cheap,
// so there that is no ground for a warning.
void TellOfPlainCompile(const Target& target, Diagnostics& diagnostics, const std::string& text);

}  // namespace hb
