// One fused node at run time: it finds or compiles the program for the shapes that come, and pads them if there are
// buckets.
#pragma once

#include <list>

#include "session/detour.h"
#include "session/padding_check.h"
#include "session/shape_compiler.h"

namespace hb {

// How a partition meets shapes that it was not compiled for when the session was created.
struct NewShapes {
  std::unique_ptr<ShapeCompiler> compiler;  // null if the session only compiles, and may not run
  std::vector<bool> specialized;            // for each input, whether its value is compiled in: a size, or a setting
  size_t most_kept;                         // how many stay compiled
  std::unique_ptr<Detour> detour;           // null if it has no settings
};

class Partition {
 public:
  // Without a model in `subgraph`, only the programs that are added can run.
  Partition(Subgraph subgraph, NewShapes new_shapes, Buckets buckets, const PaddingChecker& padding,
            Diagnostics& diagnostics);

  // Before the first run. What is added is never evicted.
  void Add(InputSpecs inputs, RunFunction run);
  // On any number of threads.
  void Run(const RunArgs& args);

 private:
  // How to run one set of shapes.
  struct Entry {
    InputSpecs inputs;
    RunFunction run;
  };
  using EntryPtr = std::shared_ptr<const Entry>;

  InputSpecs SpecsOf(std::span<const InputTensor> inputs) const;
  EntryPtr Find(std::span<const InputTensor> inputs);
  EntryPtr Specialize(std::span<const InputTensor> inputs);
  void RunExactly(const RunArgs& args);
  // It checks each new set of padded shapes first.
  CropShape CropFor(const RunArgs& args, const std::vector<Shape>& padded);

  const Subgraph subgraph_;
  const NewShapes new_shapes_;
  const Buckets buckets_;
  const PaddingChecker& padding_;
  Diagnostics& diagnostics_;
  std::vector<EntryPtr> declared_;

  std::mutex mutex_;
  std::list<EntryPtr> recent_;  // the latest first

  std::mutex compile_mutex_;  // so that threads with one new shape compile it once

  std::mutex bucket_mutex_;
  std::set<std::vector<Shape>> checked_paddings_;
  std::map<std::string, std::vector<Shape>> output_shapes_;  // by a description of the unpadded inputs
};

}  // namespace hb
