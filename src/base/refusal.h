// Why a node does not run on the backend. Code branches on the kind, and the user reads the text.
#pragma once

#include <cstdint>
#include <string>

namespace hb {

// report/advice.cc has the remedy for each.
enum class RefusalKind : uint8_t {
  kOther,

  // The node is not at fault.
  kAlreadyAssigned,  // to a provider, by an earlier round of partitioning
  kFollowsNeighbor,  // it only feeds or finishes a node that stays with ONNX Runtime
  kOffloaded,        // by the option offload_graph_io_quantization
  kKeptOnCpu,        // by the option keep_on_cpu
  kPinned,           // by the option op_affinity

  // ONNX Runtime does not show a plugin enough.
  kReplacedInitializer,
  kOldRuntime,

  // The operator, or this form of it.
  kNoImporter,
  kUnsupportedFeature,
  kCpuProviderOnly,
  kSearch,
  kTraining,
  kRandom,
  kSequence,
  kText,

  // A graph has fixed shapes and no branches.
  kDataDependentShape,
  kDataDependentInput,
  kDataDependentBranch,
  kDataDependentLoop,

  // Types and sizes.
  kForeignType,
  kFloat64,
  kChipLacksFp16,
  kPackedAtBoundary,
  kValueOutOfRange,
  kTooLarge,
  kTooManyRounds,

  // The backend's own verdict.
  kFailedValidation,
  kCompileError,
  kCompilerCrash,
  kCompileTimeout,
};

struct Refusal {
  RefusalKind kind;
  std::string text;

  bool operator==(const Refusal&) const = default;
};

}  // namespace hb
