// Joins the compiler, the report and the runtime, which do not know each other: a subgraph goes in, and a function to
// call comes out.
#pragma once

#include "compile/compiler.h"
#include "report/report.h"
#include "runtime/executable.h"

namespace hb {

// Any number of threads may use it.
class Loader {
 public:
  Loader(const Compiler& compiler, Report& report, RunSettings settings, const Device& device,
         const Diagnostics& diagnostics)
      : compiler_(compiler), report_(report), settings_(settings), device_(device), diagnostics_(diagnostics) {}

  // As Compiler::Compile, and adds the graphs to the report.
  CompiledModel Compile(std::span<const Specialization> specializations, const Target& target,
                        const CompileMode& mode = {}, TuningBudget* budget = nullptr) const;
  // Throws unless the contexts hold the program's graphs.
  RunFunction Load(const Subgraph& subgraph, Program program, const StageContexts& contexts) const;
  // Both, for one set of shapes.
  RunFunction CompileAndLoad(const Subgraph& subgraph, InputSpecs inputs, const Target& target) const;

 private:
  const Compiler& compiler_;
  Report& report_;
  const RunSettings settings_;
  const Device& device_;
  const Diagnostics& diagnostics_;
};

}  // namespace hb
