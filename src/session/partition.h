// One fused node at run time: it finds or compiles the program for the shapes that come.
#pragma once

#include <list>

#include "session/padding_check.h"

namespace hb {

// Opens a model on ONNX Runtime's CPU provider.
using OpenOnOrt = std::function<RunFunction(const onnx::Model& model)>;

// ONNX Runtime cannot take nodes back once a session is open, and a refusal may show only at real shapes. Unless CPU
// fallback is disabled, such shapes run on our CPU backend, or failing that in a session of their own on ONNX Runtime.
class Partition {
 public:
  // Without a model in `source`, only the programs that are added can run. `baked` says which inputs follow from
  // shapes.
  Partition(Setup& setup, Subgraph subgraph, std::vector<bool> specialized, Buckets buckets,
            OpenOnOrt open_on_ort = nullptr);

  // Before the first run. These programs are never evicted.
  void Add(Program program, const std::shared_ptr<qnn::Context>& context,
           const std::shared_ptr<qnn::Context>& cpu_context);
  // On any number of threads.
  void Run(const RunArgs& args);

 private:
  // How to run one set of shapes.
  struct Specialization {
    InputSpecs inputs;
    RunFunction run;
  };
  using SpecializationPtr = std::shared_ptr<const Specialization>;

  InputSpecs SpecsOf(std::span<const InputTensor> inputs) const;
  SpecializationPtr Find(std::span<const InputTensor> inputs);
  SpecializationPtr Specialize(std::span<const InputTensor> inputs);
  RunFunction Load(Program program, const std::shared_ptr<qnn::Context>& context,
                   const std::shared_ptr<qnn::Context>& cpu_context) const;
  RunFunction CompileFor(const Target& target, const InputSpecs& specs);
  RunFunction CompileOrFallBack(const InputSpecs& specs);
  RunFunction FallBackToOrt(const Error& refusal);
  void RunExactly(const RunArgs& args);
  CropShape CropFor(const RunArgs& args, const std::vector<Shape>& padded);

  Setup& setup_;
  const Subgraph subgraph_;
  const std::vector<bool> specialized_;
  const Buckets buckets_;
  const OpenOnOrt open_on_ort_;
  std::vector<SpecializationPtr> declared_;

  std::mutex mutex_;
  std::list<SpecializationPtr> recent_;  // the latest first
  int compiled_ = 0;

  std::mutex compile_mutex_;  // so that threads with one new shape compile it once
  RunFunction on_ort_;
  std::atomic<bool> has_warned_of_cpu_ = false, has_warned_of_ort_ = false;
  std::mutex bucket_mutex_;
  std::set<std::vector<Shape>> checked_paddings_;
  std::map<std::string, std::vector<Shape>> output_shapes_;  // by a description of the unpadded inputs
};

}  // namespace hb
