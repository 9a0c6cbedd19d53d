// A partition is compiled for the values of its settings (partition/steering.h), which suits a caller who keeps them
// steady. For one who does not, the partition is cut at the nodes that they steer. Those run on the host, and the
// pieces around them are compiled by shape alone, as if the nodes had stayed with ONNX Runtime.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/diagnostics.h"
#include "compile/subgraph.h"
#include "runtime/run_args.h"

namespace hb {

// What the settings do in one partition.
struct Steering {
  std::vector<int> nodes;      // those that they steer
  std::vector<size_t> inputs;  // the places of the settings among the partition's inputs
};

// Some nodes of a partition, as a subgraph of their own.
struct Piece {
  Subgraph subgraph;
  std::vector<bool> specialized;  // for each input, whether its value is compiled in
  bool is_on_host = false;
};

class Detour {
 public:
  // `from_shapes` says of each input whether it follows from shapes alone. `open` makes a piece ready to run.
  Detour(Subgraph subgraph, Steering steering, std::vector<bool> from_shapes, std::function<RunFunction(Piece)> open,
         Diagnostics& diagnostics);

  // Runs the pieces and returns true, unless the whole partition should be compiled for these settings or has been. On
  // any number of threads.
  bool Run(const RunArgs& args);

 private:
  struct Step {
    std::vector<int> inputs, outputs;  // indices into Model::values
    RunFunction run;
  };

  bool StaysWhole(std::span<const InputTensor> inputs);
  void OpenPieces();

  const Subgraph subgraph_;
  const Steering steering_;
  const std::vector<bool> from_shapes_;
  const std::function<RunFunction(Piece)> open_;
  Diagnostics& diagnostics_;
  std::mutex mutex_;
  std::set<std::string> whole_;  // the bytes of the settings that the whole partition serves
  std::vector<Step> steps_;      // empty until the first detour, and unchanged after it
};

}  // namespace hb
