#include "backends/cpu/ops/quantized/epilogue_match.h"

#include "backends/cpu/ops/quantized/operand.h"

namespace hb::cpu::quantized {
namespace {

using enum Op;

constexpr size_t kMaxLinks = kMaxPostOps - 1;

bool IsPostOpOperand(Value value) {
  return value.quant() ? IsPerTensorQuantized(value) : value.dtype() == DType::kFloat32;
}
bool IsOneNumber(Value value) { return value.is_constant() && value.count() == 1; }

// Whether a PostOp can compute `node`, when the running value is its input number `side`.
bool IsPostOp(Value node, int side) {
  switch (node.op()) {
    case kCast:
      return node.dtype() == DType::kFloat32 && node.input(0).type().element() == Element{DType::kInt32};
    case kDiv:
      if (side != 0 || !IsOneNumber(node.input(1))) return false;
      [[fallthrough]];
    case kQuantize:
    case kDequantize:
    case kConvert:
    case kRelu:
    case kClip:
    case kGelu:
    case kAdd:
    case kSub:
    case kMul:
      return IsPostOpOperand(node) && std::all_of(node->inputs.begin(), node->inputs.end(), IsPostOpOperand);
    default:
      return false;
  }
}

bool KeepsRows(Value node) {
  const Value input = node.input(0);
  return node.is(kReshape) && node.rank() > 0 && input.rank() > 0 && node.dim(-1) == input.dim(-1) &&
         node.type().element() == input.type().element();
}

// Looks for a path from a source to `value` that takes at most `room` post-ops. If there is one, it is added to
// `match`.
bool ExtendToSource(Value value, bool (*is_source)(Value), size_t room, QEpilogueMatch& match) {
  if (is_source(value)) {
    match.source = value;
    return true;
  }
  const bool is_reshape = value != match.result && KeepsRows(value);
  for (int side = 0; room > 0 && side < std::min<int>(2, std::ssize(value->inputs)); ++side) {
    const Value input = value.input(side);
    if (input->uses != 1 || input->inputs.empty()) continue;
    if (!is_reshape && !(IsPostOp(value, side) && input.shape() == value.shape())) continue;
    if (!ExtendToSource(input, is_source, is_reshape ? room : room - 1, match)) continue;
    if (is_reshape) {
      match.reshapes.push_back(value);
    } else {
      match.links.push_back({value, side});
    }
    return true;
  }
  return false;
}

// The table region that ends in `node`, unless it is only one or two affine nodes, which cost less as post-ops.
TableRegion WorthwhileTable(Value node) {
  TableRegion region = FindTableRegion(node);
  const auto is_affine = [](Value inner) {
    return !inner.is(kGelu) && IsPostOp(inner, 0) &&
           (inner->inputs.size() == 1 || IsOneNumber(inner.input(0)) || IsOneNumber(inner.input(1)));
  };
  if (region.nodes.size() <= 2 && std::all_of(region.nodes.begin(), region.nodes.end(), is_affine)) return {};
  return region;
}

bool IsStandalonePostOp(Value node, int side) {
  return side < node->inputs.size() && IsPostOp(node, side) && (node.quant() || node.input(side).quant()) &&
         !IsOneNumber(node.input(side));
}

}  // namespace

Value EpilogueLink::operand() const {
  const Value other = node.input(1 - side);
  return other && !IsOneNumber(other) ? other : Value();
}

bool QEpilogueMatch::FollowsRows() const {
  return std::all_of(links.begin(), links.end(), [&](const EpilogueLink& link) {
    const Value operand = link.operand();
    const int64_t rows = !operand || operand.rank() == 0 ? 1 : operand.count() / operand.dim(-1);
    return rows == 1 || rows == result.count() / result.dim(-1);
  });
}

void QEpilogueMatch::AddNodesTo(Values& nodes) const {
  const auto add = [&](Value node) {
    if (node != result) nodes.push_back(node);
  };
  add(source);
  for (const EpilogueLink& link : links) add(link.node);
  std::for_each(reshapes.begin(), reshapes.end(), add);
  std::for_each(table.nodes.begin(), table.nodes.end(), add);
}

std::optional<QEpilogueMatch> MatchQEpilogue(Value node, bool (*is_source)(Value)) {
  QEpilogueMatch match{.result = node, .table = WorthwhileTable(node)};
  if (!match.table.nodes.empty() && !match.table.owns_source) return std::nullopt;
  const Value end = match.table.nodes.empty() ? node : match.table.source;
  return ExtendToSource(end, is_source, kMaxLinks, match) ? std::optional(std::move(match)) : std::nullopt;
}

std::optional<QEpilogueMatch> MatchStandaloneQEpilogue(Value node) {
  QEpilogueMatch match{.source = node, .result = node, .table = WorthwhileTable(node)};
  bool may_climb = true;
  if (!match.table.nodes.empty()) {
    match.source = match.table.source;
    may_climb = match.table.owns_source;
  }
  const auto continues = [&](Value value) {
    return value->uses == 1 && value.shape() == node.shape() &&
           (IsStandalonePostOp(value, 0) || IsStandalonePostOp(value, 1));
  };
  while (may_climb && match.links.size() < kMaxLinks) {
    const Value last = match.source;
    const int side = !IsStandalonePostOp(last, 0) || (IsStandalonePostOp(last, 1) && continues(last.input(1)));
    if (!IsStandalonePostOp(last, side)) break;
    match.links.insert(match.links.begin(), {last, side});
    match.source = last.input(side);
    may_climb = continues(match.source);
  }
  return match.source == node ? std::nullopt : std::optional(std::move(match));
}

}  // namespace hb::cpu::quantized
