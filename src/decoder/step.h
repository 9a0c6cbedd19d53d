// One run of a decoder: the host's half at the true lengths, then the layers on each chunk of the tokens, and the new
// rows into the caller's caches.
#pragma once

#include <list>
#include <mutex>

#include "decoder/mirror.h"
#include "decoder/ports.h"

namespace hb::decoder {

// The inputs are not those of an ordinary step. No output has been asked for, so the run can go another way.
struct Declined : Error {
  using Error::Error;
};

// The capacity for a number of rows. It throws Unsupported if there is none.
using ChooseCapacity = std::function<int64_t(int64_t rows)>;

struct RunnerSettings {
  bool reads_in_place;  // where the caches are float32
  Storage mirror;       // otherwise
  ChooseCapacity capacity, source_capacity;
  std::function<std::shared_ptr<std::byte>(size_t bytes)> allocate;  // for a mirror
  // Returns the graph, and compiles it if need be. `inputs` are those of its next run. Throws Unsupported or
  // InvalidArgument if there can be none.
  std::function<std::shared_ptr<const RunFunction>(const GraphKey& key, std::span<const InputTensor> inputs)> graph;
};

class Runner {
 public:
  // `form` must outlive this object.
  Runner(const Form& form, RunnerSettings settings);

  // On any number of threads. Throws Declined, or whatever a graph throws.
  void Run(const RunArgs& args);
  // Whether its graphs read the caller's caches.
  bool reads_in_place() const { return reads_in_place_; }

 private:
  class Step;

  // One for each cache. The number of tokens in `key` is 0, since all graphs of a capacity share them.
  struct Mirrors {
    GraphKey key;
    std::vector<Mirror> of_caches;
  };

  // Each run at a time has mirrors of its own. It gets those that were used last, since they are likely to be current.
  std::shared_ptr<Mirrors> BorrowMirrors(GraphKey key);

  const Form& form_;
  const RunnerSettings settings_;
  const bool reads_in_place_;
  std::mutex mutex_;
  std::list<Mirrors> idle_mirrors_;
};

}  // namespace hb::decoder
