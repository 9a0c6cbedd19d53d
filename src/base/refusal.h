// Why a node does not run on the backend. Code branches on the kind, and the user reads the text.
#pragma once

#include <cstdint>
#include <string>

namespace hb {

// report/advice.cc has the remedy for each kind.
enum class RefusalKind : uint8_t {
  kOther,

  // The node is not at fault.
  kAlreadyAssigned,  // to a provider, by an earlier round of partitioning
  kFollowsNeighbor,  // it only feeds or finishes a node that stays with ONNX Runtime
  kOffloaded,        // by the option offload_graph_io_quantization
  kKeptOnCpu,        // by the option keep_on_cpu
  kPinned,           // by the option op_affinity
  kTooLittleWork,    // its partition would not repay a compile for each shape
  kTakenApart,       // an If, a Loop or a Scan whose bodies are taken as graphs of their own
  kNotKnownAhead,    // a context model is being written, and the data decides its shapes

  // ONNX Runtime hides from a plugin something that the node needs.
  kReplacedInitializer,
  kOldRuntime,

  // The operator, or this form of it, is not supported.
  kNoImporter,
  kUnsupportedFeature,
  kCpuProviderOnly,
  kSearch,
  kTraining,
  kRandom,
  kSequence,
  kText,

  // The node depends on the data in a way that a QNN graph, with its fixed shapes and no branches, cannot express.
  kDataDependentShape,
  kDataDependentInput,
  kDataDependentBranch,
  kDataDependentLoop,

  // A type, a value or a size is beyond a limit.
  kForeignType,
  kFloat64,
  kChipLacksFp16,
  kNoIntegerForm,  // the same, in a model that is quantized already
  kPackedAtBoundary,
  kValueOutOfRange,
  kTooLarge,
  kTooManyRounds,

  // The backend takes the node, but would get it wrong, so it runs on the host.
  kExactValues,
  kOverflow,
  kNotFinite,
  kLostPrecision,
  kWrongResult,
  kDrift,
  // The backend rejected the node, or failed to compile it.
  kFailedValidation,
  kCompileError,
  kCompilerCrash,
  kCompileTimeout,
};

// Whether nodes have this kind because a comparison with the CPU found fault with them.
inline bool IsMend(RefusalKind kind) { return kind >= RefusalKind::kOverflow && kind <= RefusalKind::kDrift; }

struct Refusal {
  RefusalKind kind;
  std::string text;

  bool operator==(const Refusal&) const = default;
};

}  // namespace hb
