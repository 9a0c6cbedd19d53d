#include "report/advice.h"

#include <algorithm>
#include <cmath>

#include "ir/elements.h"
#include "ir/ops.h"

namespace hb {
namespace {

constexpr double kLargestFp16 = 65504, kSmallestFp16 = 0x1p-24;
constexpr std::string_view kOverflowRemedy =
    "If it happens, a run moves the node to the host, unless verify=off. To keep it on the backend, rescale the "
    "values.";

uint64_t StoredBytes(Value value, const Target& target) {
  return target.computes_in_fp16() && IsFloat(value.dtype()) ? value.count() * 2 : value.type().bytes();
}

// A value of the constant that fp16 cannot hold, or that was clamped to its largest. Masks are clamped to its lowest on
// purpose, so that end does not count.
std::optional<double> BeyondFp16(Value constant) {
  constexpr int64_t kChunk = 4096;
  const Blob bytes = constant->constant->Read();
  std::vector<double> values(kChunk);
  for (int64_t first = 0; first < constant.count(); first += kChunk) {
    values.resize(std::min(kChunk, constant.count() - first));
    LoadElements(constant.dtype(), bytes.data(), first, 1, std::ssize(values), values.data());
    for (const double value : values) {
      if (value >= kLargestFp16 || value < -kLargestFp16) return value;
    }
  }
  return std::nullopt;
}

bool IsSquare(Value node) {
  return (node.is(Op::kMul) && node.input(0) == node.input(1)) || (node.is(Op::kPow) && ScalarOf(node.input(1)) == 2);
}

// x - max(x), and -x where x is not negative, cannot make Exp overflow.
bool IsNeverPositive(Value x) {
  if (x.is(Op::kSub)) return x.input(1).is(Op::kReduceMax) && x.input(1).input(0) == x.input(0);
  return x.is(Op::kNeg) && (x.input(0).is(Op::kAbs) || IsSquare(x.input(0)));
}

// `beyond` remembers BeyondFp16 by the constant's id, since every step of an unrolled loop reads the same weights.
void FindFp16Risks(Value node, int64_t most_elements, std::map<int, std::optional<double>>& beyond,
                   std::vector<Risk>& risks) {
  if (!IsFloat(node.dtype())) return;
  const auto overflows = [&](Value place, std::string text) {
    risks.push_back({"fp16_overflow", SourcesOf(place), std::move(text), kOverflowRemedy});
  };
  if ((node.is(Op::kReduceSum) || node.is(Op::kReduceMean)) && IsSquare(node.input(0))) {
    overflows(node.input(0), "It squares values for a sum, and a square passes fp16's 65504 from 256 on.");
  }
  if (node.is(Op::kExp) && !IsNeverPositive(node.input(0))) overflows(node, "Exp passes fp16's 65504 from 11.1 on.");
  for (Value input : node->inputs) {
    if (!input.is_constant() || !IsFloat(input.dtype()) || input.count() > most_elements) continue;
    const bool is_bound = node.is(Op::kMin) || node.is(Op::kMax);
    if (!beyond.contains(input->id)) beyond[input->id] = BeyondFp16(input);
    if (const auto value = is_bound ? std::nullopt : beyond[input->id]) {
      overflows(node, *value == kLargestFp16 ? "A constant is cut to 65504, where fp16 ends."
                                             : fmt::format("A constant holds {:.3g}, and fp16 ends at 65504.", *value));
    }
    const double scalar = ScalarOf(input).value_or(0);
    if (scalar == 0 || std::abs(scalar) > kSmallestFp16 / 2) continue;
    risks.push_back({"fp16_underflow", SourcesOf(node),
                     fmt::format("Its constant {:.3g} is 0 in fp16, so it guards against no division by 0.", scalar),
                     "Export the model with an epsilon of at least 1e-7, or name the node in keep_on_cpu."});
  }
}

// A mask's huge negative value can stretch the quantized range of a softmax's scores until one level is 1 or more.
// Scores that differ by 1 should have weights that differ by a factor of e, so the attention is then lost.
void FindSwallowedRange(Value node, std::vector<Risk>& risks) {
  if (!node.is(Op::kSoftmax) && !node.is(Op::kLogSoftmax)) return;
  Value scores = node.input(0);
  while (!scores.quant() && (scores.is(Op::kDequantize) || scores.is(Op::kReshape) || scores.is(Op::kTranspose)))
    scores = scores.input(0);
  if (!scores.quant() || scores.quant()->scale() < 1) return;
  const double step = scores.quant()->scale();
  const double lowest = (Lowest(scores.dtype()) - scores.quant()->zero_point()) * step;
  if (lowest > -1000) return;
  risks.push_back(
      {"swallowed_range", SourcesOf(node),
       fmt::format("A mask stretches the range of its quantised scores to {:.3g}, so their step of {:.3g} erases them.",
                   lowest, step),
       "Quantise the float model again with `hexbridge quantize`, which sets the mask's value to about -100."});
}

void FindOversized(Value node, const Target& target, std::vector<Risk>& risks) {
  constexpr int kUsualMegabytes = 8, kFarBeyond = 4;
  const uint64_t megabytes = target.vtcm_mb() ? target.vtcm_mb() : kUsualMegabytes;
  const uint64_t bytes = StoredBytes(node, target);
  if (node.is(Op::kReshape) || bytes < (kFarBeyond * megabytes << 20)) return;
  risks.push_back({"beyond_on_chip_memory", SourcesOf(node),
                   fmt::format("Its result {} takes {}, against {}{} MB of on-chip memory, so it spills to DRAM.",
                               ToString(node.shape()), HumanBytes(bytes), target.vtcm_mb() ? "" : "about ", megabytes),
                   "Use smaller inputs, or run the picture in tiles. Set run_timeout_s, since a run may take long."});
}

}  // namespace

RefusalAdvice AdviceFor(RefusalKind kind) {
  constexpr std::string_view kGeneral =
      "Leave it to the CPU, or export it as other operators. `hexbridge repro` makes a small model to report.";
  using enum RefusalKind;
  switch (kind) {
    case kFollowsNeighbor:
      return {"follows_neighbor", "None is needed: it follows the node that it serves."};
    case kOffloaded:
      return {"offloaded", "Set offload_graph_io_quantization=0 to run it on the backend."};
    case kKeptOnCpu:
      return {"kept_on_cpu", "Take it out of keep_on_cpu to run it on the backend."};
    case kPinned:
      return {"pinned", "Take it out of op_affinity to run it on the backend."};
    case kTooLittleWork:
      return {"too_little_work", "None is needed: it is one of a few small nodes beside others that stay."};
    case kTakenApart:
      return {"taken_apart", "None is needed: ONNX Runtime only steers it, and its bodies are listed as partitions."};
    case kNotKnownAhead:
      return {"not_known_ahead", "None is needed: the device compiles it once, and keeps the result in its cache."};
    case kChipLacksFp16:
      return {"chip_lacks_fp16",
              "Quantise the model with `hexbridge quantize --soc CHIP`, or target a chip that has fp16."};
    case kNoIntegerForm:
      return {"no_integer_form",
              "If another quantiser skipped this node, try `hexbridge quantize` on the float model. Otherwise export "
              "it as simpler operators, leave it to the CPU, or target a chip that has fp16."};
    case kReplacedInitializer:
      return {"replaced_initializer", "Store the values in the model, or pass them with add_external_initializers."};
    case kOldRuntime:
      return {"old_runtime", "Upgrade ONNX Runtime."};
    case kCompileTimeout:
      return {"compile_timeout", "Raise compile_timeout_s, or make the node's tensors smaller."};
    case kCompilerCrash:
      return {"compiler_crash",
              "Name it in keep_on_cpu to spare the search. `hexbridge repro` makes a small model to report."};
    case kCpuProviderOnly:
      return {"cpu_provider_only", "Use the original model, or save it with ORT_ENABLE_BASIC."};
    case kDataDependentShape:
      return {"data_dependent_shape",
              "Do this step before or after the model, or use a mask or TopK, whose size is fixed."};
    case kDataDependentInput:
      return {"data_dependent_input",
              "Export the model with that input as a constant, or as a small input of its own."};
    case kDataDependentBranch:
      return {"data_dependent_branch", "Export each branch as a model of its own, or write the choice as Where."};
    case kDataDependentLoop:
      return {"data_dependent_loop", "Give the loop a fixed count, or export its body and loop in the application."};
    case kSearch:
      return {"search", "Export the decoder alone, and search in the application."};
    case kTraining:
      return {"training", "Export the model for inference."};
    case kRandom:
      return {"random", "Draw the random numbers in the application, and pass them as an input."};
    case kSequence:
      return {"sequence", "Export lists of tensors as separate tensors, or stacked into one."};
    case kText:
      return {"text", "Tokenise or decode before the model."};
    case kNoImporter:
      return {"no_importer",
              "Export it at a newer opset or as simpler operators. docs/operators.md lists those that we take."};
    case kValueOutOfRange:
      return {"value_out_of_range", "Bring the values within the range of that type, or use backend_type=cpu."};
    case kTooLarge:
      return {"too_large", "Use smaller shapes, or split the tensor."};
    case kTooManyRounds:
      return {"too_many_rounds", "Use smaller shapes, or run the sequence in parts."};
    case kPackedAtBoundary:
      return {"packed_at_boundary", "Mend the refusal of the neighbouring node, or quantise activations to 8 bits."};
    case kForeignType:
      return {"foreign_type", "Cast to float32 or int32 before the model."};
    case kFloat64:
      return {"float64", "Export the model in float32, or use backend_type=cpu."};
    case kFailedValidation:
      return {"failed_validation",
              "Export it with other types or shapes, or leave it to the CPU. backend_type=cpu takes it."};
    case kUnsupportedFeature:
      return {"unsupported_feature", "Export the node without that feature, or leave it to the CPU."};
    case kExactValues:
      return {"exact_values", "None is needed: these nodes are cheap."};
    case kOverflow:
      return {"overflow", "To keep them on the backend, scale the values down, in the model or before it."};
    case kNotFinite:
      return {"not_finite", "To keep them on the backend, add an epsilon or a clamp, or remove NaN from the inputs."};
    case kLostPrecision:
      return {"lost_precision", "To keep them on the backend, centre the values and scale them towards 1."};
    case kWrongResult:
      return {"wrong_result", "`hexbridge repro` makes a small model to report."};
    case kDrift:
      return {"drift", "None is needed: the state keeps its precision there."};
    case kCompileError:
      return {"compile_error", kGeneral};
    case kOther:
    case kAlreadyAssigned:
      break;
  }
  return {"other", kGeneral};
}

std::vector<Risk> FindRisks(const LoweredGraph& lowered, const Target& target, int64_t most_elements) {
  std::map<int, std::optional<double>> beyond;
  std::vector<Risk> risks;
  for (Value node : BackendNodes(lowered)) {
    if (target.computes_in_fp16()) FindFp16Risks(node, most_elements, beyond, risks);
    FindSwallowedRange(node, risks);
    if (target.has_chips) FindOversized(node, target, risks);
  }
  return risks;
}

MemoryUse MemoryOf(const LoweredGraph& lowered, const Target& target) {
  MemoryUse memory;
  uint64_t live = 0;
  std::vector<int> uses_left(lowered.graph->size());
  std::vector<std::pair<Digest, uint64_t>> weights;
  for (Value node : lowered.graph->Order()) {
    uses_left[node->id] = node->uses;
    if (node.is(Op::kInput)) live += StoredBytes(node, target);
    if (node.is_constant()) weights.emplace_back(node->constant->key(), StoredBytes(node, target));
  }
  std::ranges::sort(weights);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (i == 0 || weights[i].first != weights[i - 1].first) memory.weights += weights[i].second;
  }
  for (Value node : lowered.nodes) {
    live += StoredBytes(node, target);
    memory.largest_tensor = std::max(memory.largest_tensor, StoredBytes(node, target));
    memory.peak_activations = std::max(memory.peak_activations, live);
    for (Value input : node->inputs) {
      if (!input.is_constant() && --uses_left[input->id] == 0) live -= StoredBytes(input, target);
    }
  }
  return memory;
}

}  // namespace hb
