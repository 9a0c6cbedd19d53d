#include "passes/pipeline.h"

#include <span>

#include "ir/loop.h"
#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"
#include "passes/htp/workarounds/exact_integers.h"
#include "passes/htp/workarounds/masks.h"
#include "passes/htp/workarounds/without_floats.h"
#include "passes/htp/workarounds/workarounds.h"
#include "passes/legalize/float64.h"
#include "passes/legalize/legalize.h"
#include "passes/legalize/retype.h"
#include "passes/quantize/quantize.h"
#include "passes/simplify/safe_formulas.h"
#include "passes/simplify/simplify.h"

namespace hb {
namespace {

Rewrites Together(std::initializer_list<Rewrites> families) {
  Rewrites all;
  for (const Rewrites& family : families) all.insert(all.end(), family.begin(), family.end());
  return all;
}

Rewrites General(WeightPrecision precision) {
  return Together({SimplifyMovement(),
                   FuseActivations(),
                   ExceptOnFloat64(FuseNorms()),  // a fused norm's epsilon is only a float32
                   SimplifyArithmetic(),
                   FuseLinear(precision),
                   {ScaleIntegerMatMuls(), NarrowToSlices()},
                   SinkTransposes()});
}

// These rules recognize operators in the form that exporters give them, so they run before the general rules change
// that form.
Rewrites NpuOperators() { return Together({RecognizeShuffles(), {TanhGeluAsGelu()}}); }

const Rewrites& GeneralFor(const Capabilities& can) {
  static const Rewrites for_cpu = General(WeightPrecision::kFp32), for_gpu = General(WeightPrecision::kFp16),
                        for_npu = Together({NpuOperators(), for_gpu}),
                        for_integers = Together({{TanhGeluAsGelu()}, for_gpu});
  // Without floats, GELU's formula may be too imprecise to be taken, so the NPU's GELU is no mere matter of speed.
  if (!can.has_floats && !can.prefers_npu_layouts) return for_integers;
  return can.prefers_npu_layouts ? for_npu : can.takes_every_primitive ? for_cpu : for_gpu;
}

Rewrites NpuArithmetic() { return Together({FoldScalesAndBiases(), ShrinkMatMuls(), CompareAsLevels()}); }
Rewrites NpuShapes(TokenGrid grid) {
  return Together({{SplitHeads()}, ReshapeConvolutions(grid), ReplaceGathers(), EaseLookups(grid)});
}

void Simplify(Graph& graph, const PassContext& context) {
  const RewriteFilter filter = [&](std::string_view name) {
    // Our CPU backend, the one that takes every primitive, is faster on the integers as they are.
    if (context.capabilities.takes_every_primitive && name == "scale_integer_products") return false;
    return !context.filter || context.filter(name);
  };
  ApplyRewrites(graph, GeneralFor(context.capabilities), filter);
}

void SpellSafely(Graph& graph, const PassContext& context) {
  static const Rewrites usual = Together({SimplifyArithmetic(), ExceptOnFloat64(FuseNorms())}),
                        formulas = Together({SafeNorms(), SafeExponentials()}), roots = SafeRoots();
  if (context.capabilities.takes_every_primitive) MergeCommonNodes(graph);
  ApplyRewrites(graph, usual, context.filter);
  ApplyRewrites(graph, formulas);
  ApplyRewrites(graph, roots);
}

// Quantize and Dequantize nodes hide patterns from the general rules, so those run again once the nodes are gone.
void FoldQdqAndSimplify(Graph& graph, const PassContext& context) {
  static const Rewrites everything = FoldQuantization(), only_weights = FoldWeightQuantization(),
                        leftovers = {DequantizeConstants()};
  ApplyRewrites(graph, context.capabilities.has_float_activations ? only_weights : everything);
  if (!context.capabilities.has_floats) ApplyRewrites(graph, KeepIntegers());
  ApplyRewrites(graph, leftovers);
  Simplify(graph, context);
}

// A Clip that has lost a bound may be a Relu, so the general rules run again.
void OpenBounds(Graph& graph, const PassContext& context) {
  const size_t before = graph.size();
  const Values outputs = graph.outputs;
  ApplyRewrites(graph, {OpenLargestBounds()});
  if (graph.size() > before || graph.outputs != outputs) Simplify(graph, context);
}

void OptimizeForHtp(Graph& graph, const PassContext& context) {
  const bool centers = context.capabilities.has_floats || MultipliesWideOperands(context);
  const RewriteFilter filter = [&](std::string_view name) {
    if (name == kCenterAtSource && !centers) return false;
    const bool applies = !context.filter || context.filter(name);
    if (applies && name == kCenterAtSource) context.warn(std::string(kCenteringWarning));
    return applies;
  };
  const auto sweep = [&](const Rewrites& rules) { ApplyRewrites(graph, rules, filter); };
  sweep(Together({NpuArithmetic(), SimplifyMovement()}));
  sweep(Together({NpuShapes(context.token_grid), SimplifyMovement(), FuseLinear(WeightPrecision::kFp16)}));
  MergeCommonNodes(graph);
  FoldTokens(graph, context.token_grid, context.filter);
  sweep(Together({SimplifyMovement(), FuseLinear(WeightPrecision::kFp16)}));
  sweep(Together({ConvertAtPorts(), SimplifyMovement()}));
  sweep(Together({{ZeroBiases()}, EaseMovement()}));
}

std::vector<std::string_view> NamesOf(const Rewrites& rewrites) {
  std::vector<std::string_view> names;
  for (const Rewrite& rewrite : rewrites) {
    if (std::find(names.begin(), names.end(), rewrite.name) == names.end()) names.push_back(rewrite.name);
  }
  return names;
}

void NarrowTypes(Graph& graph, const PassContext& context) {
  if (!context.capabilities.takes_every_primitive) RefuseFloat64(graph, context);
  if (context.capabilities.narrows_floats) {
    RetypeInside(graph, [](DType dtype) { return dtype == DType::kFloat32 ? DType::kFloat16 : dtype; });
  }
  if (context.capabilities.takes_every_integer) return;
  Retype(graph, [](DType dtype) {
    return IsFloat(dtype) || dtype == DType::kBool || dtype == DType::kInt64 ? dtype : DType::kInt32;
  });
  if (context.capabilities.has_htp_faults) return NarrowInt64ForHtp(graph);
  // The casts stay in the graph, so that a context binary has the model's own inputs and outputs.
  RetypeInside(graph, [](DType dtype) { return dtype == DType::kInt64 ? DType::kInt32 : dtype; });
}

// After legalizing, a tensor of too high a rank can remain only as a graph input or output, next to a Reshape. The
// bytes are the same without that Reshape, so it is dropped. So is a Reshape of int64 there, since Qualcomm's backends
// can only cast that type. At rank 5, HTP also misreads a signed quantized input, and rounds integers to float32. A
// chip without floats cannot reshape those that it quantizes or has dequantized.
void DropBoundaryReshapes(Graph& graph, const Capabilities& can) {
  const auto fits = [&](Value value) {
    if (can.has_htp_faults && value.rank() > 4 && value.dtype() == DType::kInt32) return false;
    return value.rank() <= can.max_rank && (can.takes_every_integer || value.dtype() != DType::kInt64);
  };
  const auto is_misread = [&](Value input) {
    return can.has_htp_faults && input.rank() > 4 && input.quant() && IsSigned(input.dtype());
  };
  Transform(graph, [&](Value node, Values inputs) {
    if (!can.has_floats && node.is(Op::kQuantize) && inputs[0].is(Op::kReshape) && inputs[0].input(0).is(Op::kInput)) {
      inputs[0] = Reinterpret(inputs[0].input(0), inputs[0].type());
    }
    if (inputs == node->inputs && !node.is(Op::kReshape)) return node;
    if (!node.is(Op::kReshape) || !inputs[0].is(Op::kInput) || (fits(inputs[0]) && !is_misread(inputs[0]))) {
      return CloneWith(node, std::move(inputs));
    }
    return Reinterpret(inputs[0], node.type());
  });
  for (Value& output : graph.outputs) {
    if (!output.is(Op::kReshape)) continue;
    if (!fits(output) || (!can.has_floats && output.input(0).is(Op::kDequantize))) output = output.input(0);
  }
}

void LegalizeGraph(Graph& graph, const PassContext& context) {
  const Capabilities& can = context.capabilities;
  const Rewrites first = Together({{LowerRank(can.max_rank)},
                                   can.has_htp_faults ? AvoidHtpFaults(can.has_floats) : Rewrites(),
                                   {DequantizeConstants()}});
  const Rewrite last = Legalize(context);
  ApplyRewrites(graph, ExceptOnFloat64(can.has_floats ? Together({first, {last}}) : WithoutFloats(first, last)));
  if (can.has_htp_faults) LeaveRoomBelowMasks(graph);
  DropBoundaryReshapes(graph, can);
  if (can.has_htp_faults) MoveIntegersInHalves(graph);
  if (can.computes_in_fp16) {
    if (can.has_floats) WarnOfFp16BetweenQuantized(graph, context);
    // A cast in fp16 would lose NaN and infinities. So where an output is only a cast of an input to another float
    // type, the cast is dropped, and the caller's conversion at the boundary does its work.
    for (Value& output : graph.outputs) {
      Value source = output.is(Op::kCast) ? output.input(0) : Value();
      if (source.is(Op::kInput) && IsFloat(source.dtype()) && IsFloat(output.dtype())) output = source;
    }
  }
  MergeCommonNodes(graph);
  for (Value node : graph.Order()) {
    if (!node.is(Op::kReshape)) continue;
    if (const auto reason = context.validate(node)) context.refuse(node, *reason);
  }
}

void LowerLoopBodies(Graph& graph, const PassContext& context) {
  Transform(graph, [&](Value node, Values inputs) {
    node->inputs = std::move(inputs);
    if (!node.is(Op::kLoop)) return node;
    const std::unique_ptr<Graph> body = BodyOf(node);
    Lower(*body, context);
    return WithBody(node, *body);
  });
}

bool RoundsInput(Value node) { return node.is(Op::kBlockMatMul) && node.attrs().Int(AttrKey::kRoundsInput); }

void KeepActivationsExact(Graph& graph, const PassContext&) {
  for (Value node : graph.Order()) {
    if (RoundsInput(node)) node->attrs = node.attrs().With({AttrKey::kRoundsInput, 0});
  }
}

bool Always(Graph&, const Capabilities&) { return true; }
bool NeedsLegalizing(Graph&, const Capabilities& can) { return !can.takes_every_primitive; }
bool HasHtpFaults(Graph&, const Capabilities& can) { return can.has_htp_faults; }
bool PrefersNpuLayouts(Graph&, const Capabilities& can) { return can.prefers_npu_layouts; }
bool PlansForFp16(Graph&, const Capabilities& can) {
  return can.has_floats && (can.computes_in_fp16 || can.prefers_npu_layouts);
}
bool LacksFloats(Graph&, const Capabilities& can) { return !can.has_floats; }
bool HasQdq(Graph& graph, const Capabilities&) {
  return AnyNode(graph, [](Value node) { return node.is(Op::kDequantize) || node.is(Op::kQuantize); });
}
bool RoundsUnasked(Graph& graph, const Capabilities& can) {
  return !can.rounds_activations && AnyNode(graph, RoundsInput);
}
bool HasLoops(Graph& graph, const Capabilities&) {
  return AnyNode(graph, [](Value node) { return node.is(Op::kLoop); });
}

struct Pass {
  std::string_view name;
  bool (*applies)(Graph& graph, const Capabilities& can);
  void (*run)(Graph& graph, const PassContext& context);
};

// These change nothing that our CPU backend would compute otherwise, so their result can be compared with a backend's.
constexpr Pass kPreparingPasses[] = {
    {"exact_activations", RoundsUnasked, KeepActivationsExact},
    {"cse", NeedsLegalizing, [](Graph& graph, const PassContext&) { MergeCommonNodes(graph); }},
    {"safe_formulas", PlansForFp16, SpellSafely},
    {"simplify", Always, Simplify},
    {"fold_qdq", HasQdq, FoldQdqAndSimplify},
};

constexpr Pass kFinishingPasses[] = {
    {"open_bounds", HasHtpFaults, OpenBounds},
    {"optimize_for_htp", PrefersNpuLayouts, OptimizeForHtp},
    // The rewrites above move transposes past a Dequantize, from where this brings them back.
    {"keep_integers", LacksFloats, [](Graph& graph, const PassContext&) { ApplyRewrites(graph, KeepIntegers()); }},
    {"lower_loop_bodies", HasLoops, LowerLoopBodies},
    {"narrow_types", Always, NarrowTypes},
    {"legalize", NeedsLegalizing, LegalizeGraph},
};

void RunPasses(std::span<const Pass> passes, Graph& graph, const PassContext& context) {
  for (const Pass& pass : passes) {
    if (!pass.applies(graph, context.capabilities)) continue;
    pass.run(graph, context);
    if (context.after_pass) context.after_pass(pass.name, graph);
  }
}

}  // namespace

void PrepareGraph(Graph& graph, const PassContext& context) { RunPasses(kPreparingPasses, graph, context); }

void FinishGraph(Graph& graph, const PassContext& context) { RunPasses(kFinishingPasses, graph, context); }

void Lower(Graph& graph, const PassContext& context) {
  PrepareGraph(graph, context);
  FinishGraph(graph, context);
}

std::vector<std::string_view> PassNames() {
  std::vector<std::string_view> names;
  for (const Pass& pass : kPreparingPasses) names.push_back(pass.name);
  for (const Pass& pass : kFinishingPasses) names.push_back(pass.name);
  return names;
}

std::vector<std::string_view> RewriteNames() {
  std::vector<std::string_view> names = NamesOf(General(WeightPrecision::kFp32));
  names.insert(names.end(), NpuRewriteNames().begin(), NpuRewriteNames().end());
  return names;
}

const std::vector<std::string_view>& NpuRewriteNames() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all =
        NamesOf(Together({NpuShapes({}), EaseMovement(), ConvertAtPorts(), NpuArithmetic(), NpuOperators()}));
    all.insert(all.begin(), kFoldTokens);
    return all;
  }();
  return names;
}

}  // namespace hb
