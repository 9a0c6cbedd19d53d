#include <numbers>

#include "ir/ops.h"
#include "passes/simplify/simplify.h"

namespace hb {

// Exporters decompose GELU into five nodes before opset 20, and HardSwish into four or more before opset 14. These
// rules make one node of each again.
Rewrites FuseActivations() {
  const Pattern x = Any([](Value value) { return IsFloat(value.dtype()); }), half = Near(0.5);
  Rewrites rules;
  for (const Pattern& scaled : {x / Near(std::numbers::sqrt2), x * Near(1 / std::numbers::sqrt2)}) {
    const Pattern curve = Is(Op::kErf, {scaled}) + Near(1);
    for (const Pattern& gelu : {x * curve * half, x * half * curve, x * (curve * half)}) {
      rules.emplace_back("fuse_gelu", gelu, [x](const Match& m) { return Gelu(m[x]); });
    }
  }
  const auto clipped = [](const Pattern& operand, double high) {
    return Pattern({Op::kClip, {operand}, [high](Value clip) {
                      return clip.attrs().Real(AttrKey::kMinValue) == 0 &&
                             clip.attrs().Real(AttrKey::kMaxValue) == high;
                    }});
  };
  const Pattern relu6 = clipped(x + Near(3), 6);
  for (const Pattern& swish : {x * clipped(x * Near(1.0 / 6) + half, 1), x * relu6 / Near(6), x * (relu6 / Near(6))}) {
    rules.emplace_back("fuse_hard_swish", swish, [x](const Match& m) { return Make(Op::kHardSwish, {m[x]}); });
  }
  return rules;
}

}  // namespace hb
