#include "passes/pipeline.h"

#include "ir/loop.h"
#include "ir/ops.h"
#include "passes/exact_integers.h"
#include "passes/htp/optimize/optimize.h"
#include "passes/htp/workarounds/workarounds.h"
#include "passes/legalize/float64.h"
#include "passes/legalize/retype.h"
#include "passes/rules.h"

namespace hb {
namespace {

Rewrites Together(std::initializer_list<Rewrites> families) {
  Rewrites all;
  for (const Rewrites& family : families) all.insert(all.end(), family.begin(), family.end());
  return all;
}

Rewrites General(bool in_half) {
  return Together({SimplifyMovement(),
                   FuseActivations(),
                   ExceptOnFloat64(FuseNorms()),  // their epsilon is a float32
                   SimplifyArithmetic(),
                   FuseLinear(in_half),
                   {ScaleIntegerProducts(), NarrowToSlices()},
                   SinkTransposes()});
}

// These must see the model's own spelling, which the general rules would change.
Rewrites NpuOperators() { return Together({RecogniseShuffles(), {TanhGeluAsGelu()}}); }

const Rewrites& GeneralFor(const Capabilities& can) {
  static const Rewrites for_cpu = General(false), for_gpu = General(true),
                        for_npu = Together({NpuOperators(), for_gpu});
  return can.prefers_npu_layouts ? for_npu : can.takes_every_primitive ? for_cpu : for_gpu;
}

Rewrites NpuArithmetic() { return Together({FoldScalesAndBiases(), ShrinkProducts()}); }
Rewrites NpuShapes(TokenGrid grid) { return Together({{SplitHeads()}, ReshapeConvolutions(grid), ReplaceGathers()}); }

void RewriteForNpu(Graph& graph, const Lowering& lowering) {
  const RewriteFilter filter = [&](std::string_view name) {
    const bool applies = !lowering.filter || lowering.filter(name);
    if (applies && name == kCentreAtSource) lowering.warn(std::string(kCentringWarning));
    return applies;
  };
  const auto sweep = [&](const Rewrites& rules) { ApplyRewrites(graph, rules, filter); };
  sweep(Together({NpuArithmetic(), SimplifyMovement()}));
  sweep(Together({NpuShapes(lowering.token_grid), SimplifyMovement(), FuseLinear(true)}));
  MergeDuplicates(graph);
  FoldTokens(graph, lowering.token_grid, lowering.filter);
  sweep(Together({SimplifyMovement(), FuseLinear(true)}));
  sweep(EaseMovement());
}

std::vector<std::string_view> NamesOf(const Rewrites& rewrites) {
  std::vector<std::string_view> names;
  for (const Rewrite& rewrite : rewrites) {
    if (std::find(names.begin(), names.end(), rewrite.name) == names.end()) names.push_back(rewrite.name);
  }
  return names;
}

bool AnyNode(Graph& graph, auto test) {
  for (size_t id = 0; id < graph.size(); ++id) {
    if (test(graph.at(id))) return true;
  }
  return false;
}

void NarrowTypes(Graph& graph, const Lowering& lowering) {
  if (!lowering.capabilities.takes_every_primitive) RefuseFloat64(graph, lowering);
  if (lowering.capabilities.narrows_floats) {
    RetypeInside(graph, [](DType dtype) { return dtype == DType::kFloat32 ? DType::kFloat16 : dtype; });
  }
  if (lowering.capabilities.takes_every_integer) return;
  Retype(graph, [](DType dtype) {
    return IsFloat(dtype) || dtype == DType::kBool || dtype == DType::kInt64 ? dtype : DType::kInt32;
  });
  if (lowering.capabilities.has_htp_faults) return NarrowInt64ForHtp(graph);
  // The casts stay in the graph, so that a context binary has the model's own inputs and outputs.
  RetypeInside(graph, [](DType dtype) { return dtype == DType::kInt64 ? DType::kInt32 : dtype; });
}

// A reshape to or from too high a rank can only be left at the boundary, where the bytes are the same without it.
// So can one of int64, which Qualcomm's backends only cast. HTP misreads a signed quantised input of rank 5.
void DropBoundaryReshapes(Graph& graph, const Capabilities& can) {
  const auto fits = [&](Value value) {
    return value.rank() <= can.max_rank && (can.takes_every_integer || value.dtype() != DType::kInt64);
  };
  const auto is_misread = [&](Value input) {
    return can.has_htp_faults && input.rank() > 4 && input.quant() && IsSigned(input.dtype());
  };
  Transform(graph, [&](Value node, Values inputs) {
    if (inputs == node->inputs && !node.is(Op::kReshape)) return node;
    if (!node.is(Op::kReshape) || !inputs[0].is(Op::kInput) || (fits(inputs[0]) && !is_misread(inputs[0]))) {
      return Remake(node, std::move(inputs));
    }
    return Relabel(inputs[0], node.type());
  });
  for (Value& output : graph.outputs) {
    if (output.is(Op::kReshape) && !fits(output)) output = output.input(0);
  }
}

void FitBackend(Graph& graph, const Lowering& lowering) {
  const Capabilities& can = lowering.capabilities;
  ApplyRewrites(graph, ExceptOnFloat64(Together({{LowerRank(can.max_rank)},
                                                 can.has_htp_faults ? AvoidHtpFaults() : Rewrites(),
                                                 {DequantizeConstants(), Legalize(lowering)}})));
  DropBoundaryReshapes(graph, can);
  if (can.has_htp_faults) MoveIntegersInHalves(graph);
  if (can.computes_in_half) {
    WarnOfHalfFloats(graph, lowering);
    // An input that is only cast to another float is left to the boundary, which keeps its NaN and infinities.
    for (Value& output : graph.outputs) {
      Value source = output.is(Op::kCast) ? output.input(0) : Value();
      if (source.is(Op::kInput) && IsFloat(source.dtype()) && IsFloat(output.dtype())) output = source;
    }
  }
  MergeDuplicates(graph);
  for (Value node : graph.Order()) {
    if (!node.is(Op::kReshape)) continue;
    if (const auto reason = lowering.validate(node)) lowering.refuse(node, *reason);
  }
}

void LowerLoopBodies(Graph& graph, const Lowering& lowering) {
  if (!AnyNode(graph, [](Value node) { return node.is(Op::kLoop); })) return;
  Transform(graph, [&](Value node, Values inputs) {
    node->inputs = std::move(inputs);
    if (!node.is(Op::kLoop)) return node;
    const std::unique_ptr<Graph> body = BodyOf(node);
    Lower(*body, lowering);
    return WithBody(node, *body);
  });
}

}  // namespace

bool TouchesQuant(Value node) {
  return node.quant() || std::any_of(node->inputs.begin(), node->inputs.end(), [](Value in) { return !!in.quant(); });
}

void Lower(Graph& graph, const Lowering& lowering) {
  if (!lowering.capabilities.takes_every_primitive) MergeDuplicates(graph);
  // The backend that takes every primitive has fast integer products.
  const RewriteFilter filter = [&](std::string_view name) {
    if (lowering.capabilities.takes_every_primitive && name == "scale_integer_products") return false;
    return !lowering.filter || lowering.filter(name);
  };
  if (lowering.capabilities.has_htp_faults) ApplyRewrites(graph, {OpenLargestBounds()});
  const Rewrites& general = GeneralFor(lowering.capabilities);
  ApplyRewrites(graph, general, filter);
  if (AnyNode(graph, [](Value node) { return node.is(Op::kDequantize) || node.is(Op::kQuantize); })) {
    static const Rewrites quantization = FoldQuantization(), weights = {DequantizeConstants()};
    static const Rewrites only_weights = FoldWeightQuantization();
    ApplyRewrites(graph, lowering.capabilities.has_float_activations ? only_weights : quantization);
    ApplyRewrites(graph, weights);
    ApplyRewrites(graph, general, filter);
  }
  if (lowering.capabilities.prefers_npu_layouts) RewriteForNpu(graph, lowering);
  LowerLoopBodies(graph, lowering);
  NarrowTypes(graph, lowering);
  if (!lowering.capabilities.takes_every_primitive) FitBackend(graph, lowering);
}

std::vector<std::string_view> RewriteNames() {
  std::vector<std::string_view> names = NamesOf(General(false));
  names.insert(names.end(), NpuRewriteNames().begin(), NpuRewriteNames().end());
  return names;
}

const std::vector<std::string_view>& NpuRewriteNames() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all =
        NamesOf(Together({NpuShapes({}), EaseMovement(), NpuArithmetic(), NpuOperators()}));
    all.insert(all.begin(), kFoldTokens);
    return all;
  }();
  return names;
}

}  // namespace hb
