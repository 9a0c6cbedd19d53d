// One fused node at run time: it finds or compiles the program for the shapes that come, at those shapes or padded to a
// capacity.
#pragma once

#include <list>
#include <set>

#include "padding/choice.h"
#include "session/decoder_partition.h"
#include "session/detour.h"
#include "session/shape_compiler.h"

namespace hb {

// How a partition meets shapes that it was not compiled for when the session was created.
struct NewShapes {
  std::unique_ptr<ShapeCompiler> compiler;  // null if the session only compiles, and may not run
  std::vector<bool> specialized;            // for each input, whether its value is compiled in: a size, or a setting
  size_t most_kept;                         // how many stay compiled
  padding::Ladder ladder;
  Dialect dialect;
  std::unique_ptr<Detour> detour;             // null if it has no settings
  std::unique_ptr<DecoderPartition> decoder;  // null if it is none
};

// What a program that was compiled for a capacity needs in order to run smaller inputs, as Capacity::Fit gives it.
using FitFunction = std::function<std::optional<padding::Fitting>(const InputSpecs& inputs)>;

class Partition {
 public:
  // Without a model in `subgraph`, only the programs that are added can run.
  Partition(Subgraph subgraph, NewShapes new_shapes, Diagnostics& diagnostics);

  // Before the first run. What is added is never evicted. `fit` is null unless the program is for a capacity.
  void Add(InputSpecs inputs, RunFunction run, FitFunction fit = nullptr);
  // Before the first run, and after Add. Has our CPU backend pack the weights, so that the first run need not.
  void PlanAhead();
  DecoderPartition* decoder() const { return new_shapes_.decoder.get(); }

  // On any number of threads.
  void Run(const RunArgs& args);

 private:
  // A compiled program.
  struct Entry {
    InputSpecs inputs;
    FitFunction fit;
    std::shared_ptr<padding::Capacity> capacity;  // if it was padded for a run
    RunFunction run;
  };
  using EntryPtr = std::shared_ptr<const Entry>;

  // How some true sizes run on the program for a capacity.
  struct Route {
    InputSpecs inputs;
    EntryPtr entry;
    padding::Fitting fitting;
    // Set if the capacity is borrowed: the sizes of the route's own, and the work that this one adds, in runs of that.
    InputSpecs own_sizes;
    double waste = 0;
  };
  using RoutePtr = std::shared_ptr<const Route>;

  // At most one is set.
  struct Way {
    EntryPtr exact;
    RoutePtr padded;
  };

  InputSpecs SpecsOf(std::span<const InputTensor> inputs) const;
  Way Find(std::span<const InputTensor> inputs);
  Way Specialize(std::span<const InputTensor> inputs);
  [[noreturn]] void RefuseShapes(const InputSpecs& specs, const std::string& cause) const;
  EntryPtr Keep(Entry entry, const EntryPtr& replaced = nullptr);

  // These are in partition_padding.cc. Each returns null if it finds no route, and may then set `cause`.
  RoutePtr RouteToDeclared(const InputSpecs& specs, std::string& cause);
  RoutePtr RouteToLadder(const InputSpecs& specs, std::string& cause);
  RoutePtr Borrow(const InputSpecs& specs, const InputSpecs& own_sizes);
  RoutePtr CompileCapacity(const InputSpecs& specs, const std::vector<padding::Dimension>& dimensions,
                           std::string& cause);
  RoutePtr TryRoute(Route route, std::string& cause);
  // These two are called with `mutex_` held.
  bool ChargeWaste(const InputSpecs& own_sizes, double waste);
  EntryPtr CompiledFor(const InputSpecs& sizes) const;
  void TellOfObstacle(const std::string& cause);

  const Subgraph subgraph_;
  const NewShapes new_shapes_;
  Diagnostics& diagnostics_;
  std::vector<EntryPtr> declared_;

  std::mutex mutex_;
  std::list<EntryPtr> recent_;                       // the latest first
  std::list<RoutePtr> routes_;                       // the same
  std::list<std::pair<InputSpecs, double>> wasted_;  // for capacities that are not compiled, by borrowing others

  std::mutex compile_mutex_;  // so that threads with one new shape compile it once. It also guards the rest.
  ExecutablePtr guessed_;     // it holds the packed weights until a real shape does
  InputSpecs first_inputs_;
  std::set<std::pair<size_t, size_t>> changed_axes_;  // of the inputs, since the first
  std::vector<InputSpecs> failed_capacities_;
  bool has_told_of_obstacle_ = false;
};

}  // namespace hb
