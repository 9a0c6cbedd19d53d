// A square overflows fp16 from 256 on, and loses precision below 1/128. So a norm becomes the backend's own operator,
// whose statistics are wider. Where that is not possible, each row is first divided by a unit near its largest
// magnitude, which cancels in the result.
#include <algorithm>
#include <cmath>
#include <vector>

#include "ir/fp16_range.h"
#include "ir/ops.h"
#include "passes/simplify/safe_formulas.h"
#include "passes/simplify/spellings.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// factor * (max(sqrt(mean(x * x) + epsilon), floor) + term), with the mean over `axes`.
struct Root {
  Value x;
  Ints axes;
  double factor = 1, epsilon = 0, floor = 0, term = 0;
};

// Whether `value` is a reduction's result as it is, up to a reshape, and factors that cancel.
bool IsOnlyScaled(const Peeled& value, double factor) {
  return value.term == 0 && value.floor == 0 && std::abs(value.factor * factor - 1) < 1e-6;
}

std::optional<Average> AsMean(Value value) {
  const Peeled outer = PeelScalars(value);
  // The operand may be negative here, so a Relu is not one of the steps that change nothing.
  for (Value step = value; step != outer.operand; step = step.input(ScalarOf(step.input(0)) ? 1 : 0)) {
    if (step.is(kRelu) || step.is(kMax) || step.is(kClip)) return std::nullopt;
  }
  const std::optional<Average> mean = AsAverage(outer.operand);
  return mean && IsOnlyScaled(outer, mean->factor) ? mean : std::nullopt;
}

// The x of x - mean(x) over `axes`, or null.
Value UnderCentering(Value value, const Ints& axes) {
  if (!value.is(kSub) || !IsPlainFloat(value)) return {};
  Value x = value.input(0), statistic = Unbroadcast(value.input(1));
  const std::optional<Average> mean = AsMean(statistic);
  return mean && mean->x == x && mean->axes == axes && LinesUp(statistic, x, axes) ? x : Value();
}

// The x of a row that is divided by a unit already, as here and in the importer of ReduceL2. Otherwise null.
Value UnderUnit(Value value) {
  if (!value.is(kDiv) || !value.input(1).is(kClip)) return {};
  Value peak = PeelScalars(value.input(1).input(0)).operand;
  return peak.is(kReduceMax) && peak.input(0).is(kAbs) ? value.input(0) : Value();
}

// The root of `radicand`, if that is a sum of squares along axes.
std::optional<Root> RootOf(Value radicand) {
  const Peeled inner = PeelScalars(radicand);
  const std::optional<Average> mean = AsAverage(inner.operand);
  Value x = mean ? UnderSquare(mean->x) : Value();
  if (!mean || !x) return std::nullopt;
  const double factor = inner.factor * mean->factor;
  return Root{x, mean->axes, std::sqrt(factor), inner.term / factor, std::sqrt(inner.floor / factor)};
}

// Reads sqrt(sum((x / unit)^2)) * unit as the root of x.
std::optional<Root> AsRescaledRoot(Value node) {
  if (!node.is(kMul) || !node.input(0).is(kSqrt)) return std::nullopt;
  std::optional<Root> root = RootOf(node.input(0).input(0));
  if (!root || !UnderUnit(root->x) || root->x.input(1) != node.input(1) || root->epsilon > 0 || root->floor > 0 ||
      !LinesUp(node.input(0), root->x, root->axes) || !LinesUp(node.input(1), root->x, root->axes)) {
    return std::nullopt;
  }
  root->x = root->x.input(0);
  return root;
}

std::optional<Root> AsRoot(Value value) {
  const Peeled outer = PeelScalars(value);
  Value radicand = UnderRoot(outer.operand);
  std::optional<Root> root = radicand ? RootOf(radicand) : AsRescaledRoot(outer.operand);
  if (!root) return std::nullopt;
  root->factor *= outer.factor;
  root->term = outer.term / root->factor;
  root->floor = std::max(root->floor, outer.floor / root->factor - root->term);
  return root;
}

// The root of which `value` is the inverse.
std::optional<Root> AsInverseRoot(Value value) {
  while (value.is(kReshape)) value = value.input(0);
  if (Value denominator = UnderReciprocal(value)) return AsRoot(denominator);
  Value radicand = UnderInverseRoot(value);
  return radicand ? RootOf(radicand) : std::nullopt;
}

// A sixteenth of `peak`, so that the squares of a row reach 256, and the mean of a long one is still a normal number.
// The unit and its inverse are normal numbers too. It is at least `least`, so that a constant of that size stays small.
Value UnitFor(Value peak, double least) { return Clip(peak * 0x1p-4, std::clamp(least, 0x1p-13, 0x1p11), 0x1p12); }

// A constant in units. It may be too small for fp16 to divide, but not to multiply by.
Value InUnits(double constant, Value unit) { return 1 / unit * constant; }

// A root's row, and the root without its factor, both divided by `unit`.
struct InUnit {
  Value unit, x, root;
};

InUnit Rescale(const Root& root) {
  const double least = std::max({std::sqrt(root.epsilon), root.floor, root.term});
  Value unit = UnitFor(Reduce(kReduceMax, Abs(root.x), root.axes), least), x = root.x / unit;
  Value squares = Reduce(kReduceMean, x * x, root.axes);
  if (root.epsilon > 0) {
    Value part = InUnits(std::sqrt(root.epsilon), unit);
    squares = squares + part * part;
  }
  Value result = Sqrt(squares);
  if (root.floor > 0) result = Max(result, InUnits(root.floor, unit));
  return {unit, x, root.term > 0 ? result + InUnits(root.term, unit) : result};
}

Value Times(Value x, double factor) { return std::abs(factor - 1) < 1e-7 ? x : x * factor; }

// A model's guard against a row of zeros may vanish in fp16. This one does not, and changes no row that fp16 can hold.
Value AboveZero(Value denominator) { return Max(denominator, kMinNormalFp16); }

// The backend's norm has a gamma as long as a row, and holds a row at once.
constexpr int64_t kLongestRow = 16384;

// root.x / root.
Value Normalized(const Root& root) {
  const int64_t size = RowSize(root.x, root.axes);
  // A floor or a term this small acts as an epsilon does, on every row of normal fp16 numbers.
  const bool is_plain = root.floor <= kMinNormalFp16 / 32 && root.term <= kMinFp16;
  if (!is_plain || size == 1 || size > kLongestRow) {
    const InUnit row = Rescale(root);
    return Times(row.x / AboveZero(row.root), 1 / root.factor);
  }
  Value uncentered = UnderCentering(root.x, root.axes);
  const double epsilon = root.epsilon + std::pow(root.floor + root.term, 2);
  return AlongRows(uncentered ? uncentered : root.x, root.axes, [&](Value rows) {
    const TensorType row(rows.dtype(), {size});
    return Make(uncentered ? kLayerNorm : kRmsNorm,
                {rows, Full(rows.graph(), row, 1 / root.factor), Full(rows.graph(), row, 0)},
                {{kAxes, Ints{rows.rank() - 1}}, {kEpsilon, epsilon}});
  });
}

bool IsRowOf(Value value, const Root& root) {
  Value uncentered = UnderCentering(value, root.axes);
  return value == root.x || (uncentered && uncentered == UnderCentering(root.x, root.axes));
}

// numerator / root, if the numerator is the root's own row, with or without a gain. `statistic` is the root's value.
Value DivideByRoot(Value numerator, const std::optional<Root>& root, Value statistic) {
  if (!root || UnderUnit(root->x) || !LinesUp(statistic, root->x, root->axes)) return {};
  if (IsRowOf(numerator, *root)) return Normalized(*root);
  for (int side = 0; side < 2 && numerator.is(kMul) && IsPlainFloat(numerator); ++side) {
    if (IsRowOf(numerator.input(side), *root)) return Normalized(*root) * numerator.input(1 - side);
  }
  return {};
}

Value NormByDivision(Value node) {
  if (!IsPlainFloat(node)) return {};
  Value statistic = Unbroadcast(node.input(1)), y = DivideByRoot(node.input(0), AsRoot(statistic), statistic);
  return y ? BroadcastTo(y, node.shape()) : y;
}

Value NormByProduct(Value node) {
  for (int side = 0; side < 2 && IsPlainFloat(node); ++side) {
    Value x = node.input(side), factor = Unbroadcast(node.input(1 - side));
    if (Value y = DivideByRoot(x, AsInverseRoot(factor), factor)) return BroadcastTo(y, node.shape());
    // The gain may be multiplied into the inverse root first.
    for (int place = 0; place < 2 && factor.is(kMul) && IsPlainFloat(factor); ++place) {
      Value inverse = Unbroadcast(factor.input(place)), y = DivideByRoot(x, AsInverseRoot(inverse), inverse);
      if (y) return BroadcastTo(y * factor.input(1 - place), node.shape());
    }
  }
  return {};
}

// Qualcomm's backends may refuse a norm over several axes, and its decomposition would square the values as they are.
Value NormOfOneAxis(Value node) {
  const Ints& axes = node.attrs().List(kAxes);
  Value x = node.input(0);
  if (axes.size() < 2 || !IsPlainFloat(node) || x.is(kDequantize)) return {};
  if (node.is(kLayerNorm)) x = x - Reduce(kReduceMean, x, axes);
  Value y = Normalized({.x = x, .axes = axes, .epsilon = node.attrs().Real(kEpsilon)});
  const auto is_all = [](Value v, double number) {
    return v.is_constant() && std::ranges::count(ReadDoubles(v), number) == v.count();
  };
  if (!is_all(node.input(1), 1)) y = y * node.input(1);
  return node.input(2) && !is_all(node.input(2), 0) ? y + node.input(2) : y;
}

// mean(x * x) - mean(x)^2 also cancels most of its bits, so the mean is subtracted first.
Value CenteredVariance(Value node) {
  Value squared = IsPlainFloat(node) ? UnderSquare(node.input(1)) : Value();
  if (!squared || node.input(0).shape() != node.input(1).shape()) return {};
  const std::optional<Average> power = AsMean(node.input(0)), mean = AsMean(squared);
  if (!power || !mean || power->axes != mean->axes || UnderSquare(power->x) != mean->x) return {};
  Value centered = mean->x - Reduce(kReduceMean, mean->x, mean->axes);
  return Reshape(Reduce(kReduceMean, centered * centered, mean->axes), node.shape());
}

// A sum may overflow where the mean does not.
Value MeanForSum(Value node) {
  const std::optional<Average> mean = AsMean(node);
  return mean && mean->factor > 1 ? Reshape(Reduce(kReduceMean, mean->x, mean->axes), node.shape()) : Value();
}

// sum(a * b) over the product of the lengths of a and b. That product is of two roots, or is the root of a product.
Value CosineSimilarity(Value node) {
  const std::optional<Quotient> quotient = AsQuotient(node);
  const std::optional<Average> dot = quotient ? AsAverage(quotient->numerator) : std::nullopt;
  if (!quotient || !dot || !dot->x.is(kMul)) return {};
  Peeled outer = PeelScalars(quotient->denominator);
  Value radicand = UnderRoot(outer.operand);
  const Peeled inner = radicand ? PeelScalars(radicand) : Peeled{outer.operand};
  Value product = inner.operand;
  if (!product.is(kMul) || inner.term > 0) return {};
  for (Value part : {quotient->numerator, quotient->denominator, product}) {
    if (part.shape() != node.shape()) return {};
  }
  outer.floor = std::max(outer.floor, std::sqrt(inner.floor) * outer.factor + outer.term);
  double factor = outer.factor * std::sqrt(inner.factor);
  std::vector<Root> roots;
  for (Value length : product->inputs) {
    const std::optional<Root> root = radicand ? RootOf(length) : AsRoot(length);
    if (!root || root->axes != dot->axes || root->x.rank() != dot->x.rank() || UnderUnit(root->x) ||
        RowSize(root->x, dot->axes) != RowSize(dot->x, dot->axes) ||
        length.shape() != CloneWith(quotient->numerator, {root->x}).shape()) {
      return {};
    }
    factor *= roots.emplace_back(*root).factor;
  }
  const Values rows{roots[0].x, roots[1].x};
  if (!std::ranges::is_permutation(rows, dot->x->inputs)) return {};
  const InUnit a = Rescale(roots[0]), b = Rescale(roots[1]);
  const auto in_units = [&](double constant) {
    return InUnits(std::sqrt(constant / factor), a.unit) * InUnits(std::sqrt(constant / factor), b.unit);
  };
  Value lengths = outer.term > 0 ? a.root * b.root + in_units(outer.term) : a.root * b.root;
  if (outer.floor > outer.term) lengths = Max(lengths, in_units(outer.floor));
  Value cosine = Reduce(kReduceMean, a.x * b.x, dot->axes) / AboveZero(lengths);
  return Reshape(Times(cosine, dot->factor / factor), node.shape());
}

// Collects the x of each term of x1 * x1 + x2 * x2 + ..., and says whether all the terms are squares.
bool CollectSquares(Value sum, Values& parts) {
  constexpr size_t kMostParts = 8;
  if (Value x = UnderSquare(sum)) {
    parts.push_back(x);
    return parts.size() <= kMostParts;
  }
  // An Add whose second operand is no square is not followed, which bounds the depth.
  return sum.is(kAdd) && IsPlainFloat(sum) && UnderSquare(sum.input(1)) && CollectSquares(sum.input(1), parts) &&
         CollectSquares(sum.input(0), parts);
}

// The root of squares that are added element by element, as for the magnitude of a complex number.
Value Hypotenuse(Value radicand) {
  const Peeled inner = PeelScalars(radicand);
  Values parts;
  if (!CollectSquares(inner.operand, parts) || (parts[0].is(kDiv) && parts[0].input(1).is(kClip))) return {};
  const double rest = std::sqrt(inner.term / inner.factor);
  Value peak, squares;
  for (Value x : parts) peak = peak ? Max(peak, Abs(x)) : Abs(x);
  Value unit = UnitFor(peak, rest);
  for (Value& x : parts) x = x / unit;
  if (rest > 0) parts.insert(parts.begin(), InUnits(rest, unit));
  for (Value x : parts) squares = squares ? squares + x * x : x * x;
  Value root = Times(Sqrt(squares), std::sqrt(inner.factor)) * unit;
  return inner.floor > 0 ? Max(root, std::sqrt(inner.floor)) : root;
}

Value RescaledRoot(Value node) {
  Value inverted = UnderInverseRoot(node), radicand = inverted ? inverted : UnderRoot(node);
  if (!radicand) return {};
  Value result;
  if (const std::optional<Root> root = RootOf(radicand); !root) {
    result = Hypotenuse(radicand);
  } else if (!UnderUnit(root->x)) {
    const InUnit row = Rescale(*root);
    result = Times(row.root, root->factor) * row.unit;
  }
  return result ? Reshape(inverted ? 1 / result : result, node.shape()) : result;
}

}  // namespace

Rewrites SafeNorms() {
  return {{"mean_for_sum", {kMul, kDiv}, MeanForSum},
          {"centered_variance", {kSub}, CenteredVariance},
          {"norm_by_division", {kDiv}, NormByDivision},
          {"norm_by_product", {kMul}, NormByProduct},
          {"norm_of_one_axis", {kLayerNorm, kRmsNorm}, NormOfOneAxis},
          {"cosine_similarity", {kMul, kDiv}, CosineSimilarity}};
}

Rewrites SafeRoots() { return {{"rescaled_root", {kSqrt, kRsqrt, kPow}, RescaledRoot}}; }

}  // namespace hb
