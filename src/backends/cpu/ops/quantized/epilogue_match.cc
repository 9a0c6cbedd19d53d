#include "backends/cpu/ops/quantized/epilogue_match.h"

#include "backends/cpu/ops/quantized/operand.h"

namespace hb::cpu::integer {
namespace {

using enum Op;

constexpr size_t kMaxLinks = kMaxStages - 1;

bool HoldsSteps(Value value) { return value.quant() ? IsQuantised(value) : value.dtype() == DType::kFloat32; }
bool IsOneNumber(Value value) { return value.is_constant() && value.count() == 1; }

// Whether a stage can do the node, with the line coming in by `side`.
bool IsStage(Value node, int side) {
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
      return HoldsSteps(node) && std::all_of(node->inputs.begin(), node->inputs.end(), HoldsSteps);
    default:
      return false;
  }
}

bool KeepsRows(Value node) {
  const Value input = node.input(0);
  return node.is(kReshape) && node.rank() > 0 && input.rank() > 0 && node.dim(-1) == input.dim(-1) &&
         node.type().element() == input.type().element();
}

// Adds the way from a source to `value` to the tail, if there is one within `room` stages.
bool Climb(Value value, bool (*is_source)(Value), size_t room, Tail& tail) {
  if (is_source(value)) {
    tail.source = value;
    return true;
  }
  const bool is_reshape = value != tail.result && KeepsRows(value);
  for (int side = 0; room > 0 && side < std::min<int>(2, std::ssize(value->inputs)); ++side) {
    const Value input = value.input(side);
    if (input->uses != 1 || input->inputs.empty()) continue;
    if (!is_reshape && !(IsStage(value, side) && input.shape() == value.shape())) continue;
    if (!Climb(input, is_source, is_reshape ? room : room - 1, tail)) continue;
    is_reshape ? tail.reshapes.push_back(value) : tail.links.push_back({value, side});
    return true;
  }
  return false;
}

// One or two linear nodes cost less as stages.
TableRegion WorthwhileTable(Value node) {
  TableRegion region = FindTableRegion(node);
  const auto is_linear = [](Value inner) {
    return !inner.is(kGelu) && IsStage(inner, 0) &&
           (inner->inputs.size() == 1 || IsOneNumber(inner.input(0)) || IsOneNumber(inner.input(1)));
  };
  if (region.nodes.size() <= 2 && std::all_of(region.nodes.begin(), region.nodes.end(), is_linear)) return {};
  return region;
}

bool IsLoneStage(Value node, int side) {
  return side < node->inputs.size() && IsStage(node, side) && (node.quant() || node.input(side).quant()) &&
         !IsOneNumber(node.input(side));
}

}  // namespace

Value Link::operand() const {
  const Value other = node.input(1 - side);
  return other && !IsOneNumber(other) ? other : Value();
}

bool Tail::FollowsRows() const {
  return std::all_of(links.begin(), links.end(), [&](const Link& link) {
    const Value operand = link.operand();
    const int64_t rows = !operand || operand.rank() == 0 ? 1 : operand.count() / operand.dim(-1);
    return rows == 1 || rows == result.count() / result.dim(-1);
  });
}

void Tail::AddNodesTo(Values& nodes) const {
  const auto add = [&](Value node) {
    if (node != result) nodes.push_back(node);
  };
  add(source);
  for (const Link& link : links) add(link.node);
  std::for_each(reshapes.begin(), reshapes.end(), add);
  std::for_each(table.nodes.begin(), table.nodes.end(), add);
}

std::optional<Tail> FindTail(Value node, bool (*is_source)(Value)) {
  Tail tail{.result = node, .table = WorthwhileTable(node)};
  if (!tail.table.nodes.empty() && !tail.table.owns_source) return std::nullopt;
  const Value end = tail.table.nodes.empty() ? node : tail.table.source;
  return Climb(end, is_source, kMaxLinks, tail) ? std::optional(std::move(tail)) : std::nullopt;
}

std::optional<Tail> FindLoneTail(Value node) {
  Tail tail{.source = node, .result = node, .table = WorthwhileTable(node)};
  bool may_climb = true;
  if (!tail.table.nodes.empty()) {
    tail.source = tail.table.source;
    may_climb = tail.table.owns_source;
  }
  const auto continues = [&](Value value) {
    return value->uses == 1 && value.shape() == node.shape() && (IsLoneStage(value, 0) || IsLoneStage(value, 1));
  };
  while (may_climb && tail.links.size() < kMaxLinks) {
    const Value last = tail.source;
    const int side = !IsLoneStage(last, 0) || (IsLoneStage(last, 1) && continues(last.input(1)));
    if (!IsLoneStage(last, side)) break;
    tail.links.insert(tail.links.begin(), {last, side});
    tail.source = last.input(side);
    may_climb = continues(tail.source);
  }
  return tail.source == node ? std::nullopt : std::optional(std::move(tail));
}

}  // namespace hb::cpu::integer
