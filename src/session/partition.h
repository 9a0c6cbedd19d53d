// One fused node at run time: it finds or compiles the program for the shapes that come.
#pragma once

#include <list>

#include "session/buckets.h"

namespace hb {

class Partition {
 public:
  // Without a model in `source`, only the programs that are added can run. `baked` says which inputs follow from
  // shapes.
  Partition(Setup& setup, Source source, std::vector<bool> baked, Buckets buckets);

  // Before the first run. These programs are never evicted.
  void Add(Program program, const std::shared_ptr<qnn::Context>& context,
           const std::shared_ptr<qnn::Context>& cpu_context);
  // On any number of threads.
  void Run(const Io& io);

 private:
  using ExecutablePtr = std::shared_ptr<const Executable>;

  Arguments ArgumentsOf(std::span<const InputTensor> inputs) const;
  ExecutablePtr Find(std::span<const InputTensor> inputs);
  ExecutablePtr Specialise(std::span<const InputTensor> inputs);
  void RunExactly(const Io& io);
  CutShape CutFor(const Io& io, const std::vector<Shape>& padded);

  Setup& setup_;
  const Source source_;
  const std::vector<bool> baked_;
  const Buckets buckets_;
  std::vector<ExecutablePtr> declared_;

  std::mutex mutex_;
  std::list<ExecutablePtr> recent_;  // the latest first
  int compiled_ = 0;

  std::mutex compile_mutex_;  // so that threads with one new shape compile it once
  std::mutex bucket_mutex_;
  std::set<std::vector<Shape>> checked_paddings_;
  std::map<std::string, std::vector<Shape>> output_shapes_;  // by a description of the unpadded inputs
};

}  // namespace hb
