// Einsum, decomposed into matmuls from left to right.
#include <cctype>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

// An operand, with a label for each axis. A label is a letter of the equation, but the axes under an ellipsis have
// negative labels, which count from its end.
struct EinsumTerm {
  Value value;
  Ints labels;

  int64_t SizeOf(int64_t label) const { return value.shape()[AxisOfLetter(label)]; }
  int64_t AxisOfLetter(int64_t label) const { return std::find(labels.begin(), labels.end(), label) - labels.begin(); }
  Shape SizesOf(Ints some) const {
    for (int64_t& label : some) label = SizeOf(label);
    return some;
  }
  Value Ordered(Ints order) const {
    for (int64_t& label : order) label = AxisOfLetter(label);
    return Transpose(value, std::move(order));
  }
};

Ints Labels(std::string_view text, int64_t under_ellipsis) {
  Ints labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == text.find("...")) {
      labels = Join(std::move(labels), Iota(-under_ellipsis, 0));
      i += 2;
    } else if (std::isalpha(static_cast<unsigned char>(text[i]))) {
      labels.push_back(text[i]);
    } else {
      Refuse("its equation has a stray '{}'", text[i]);
    }
  }
  return labels;
}

// The labels that are among `others` if `inside` is true, and those that are not if it is false.
Ints Those(Ints labels, const Ints& others, bool inside) {
  EraseIf(labels, [&](int64_t label) { return Contains(others, label) != inside; });
  return labels;
}

EinsumTerm TakeDiagonals(EinsumTerm term) {
  for (int second = term.value.rank(); second-- > 0;) {
    const int64_t label = term.labels[second], size = term.value.dim(second);
    const int first = static_cast<int>(term.AxisOfLetter(label));
    if (first == second) continue;
    Require(term.value.dim(first) == size, "a repeated label has the sizes {} and {}", term.value.dim(first), size);
    Value x = MoveAxis(term.value, second, first);
    x = Reshape(x, Join(Join(Part(x.shape(), 0, first), {size * size}), Part(x.shape(), first + 2)));
    term.value = Slice(x, first, 0, size * size, size + 1);
    term.labels.erase(term.labels.begin() + second);
  }
  return term;
}

EinsumTerm SumAllBut(const EinsumTerm& term, const Ints& kept) {
  Ints axes = Those(term.labels, kept, false);
  for (int64_t& label : axes) label = term.AxisOfLetter(label);
  return {Reduce(Op::kReduceSum, term.value, axes, false), Those(term.labels, kept, true)};
}

// Multiplies two terms, and sums over every label that is not in `kept`.
EinsumTerm Contract(EinsumTerm a, EinsumTerm b, const Ints& kept) {
  a = SumAllBut(a, Join(kept, b.labels));
  b = SumAllBut(b, Join(kept, a.labels));
  const Ints shared = Those(a.labels, b.labels, true), batch = Those(shared, kept, true),
             inner = Those(shared, kept, false);
  const Ints rows = Those(a.labels, shared, false), columns = Those(b.labels, shared, false);
  const Shape depth = Broadcast(a.SizesOf(inner), b.SizesOf(inner));
  const auto matrices = [&](const EinsumTerm& term, const Ints& own) {
    Value x = BroadcastTo(term.Ordered(Join(Join(batch, own), inner)), depth);
    return Reshape(x, Join(term.SizesOf(batch), {Product(term.SizesOf(own)), Product(depth)}));
  };
  Value left = matrices(a, rows), right = matrices(b, columns);
  Value y = Product(depth) == 1 ? left * MoveAxis(right, -1, -2) : MatMul(left, right, false, true);
  return {Reshape(y, Join(Join(Part(y.shape(), 0, batch.size()), a.SizesOf(rows)), b.SizesOf(columns))),
          Join(Join(batch, rows), columns)};
}

Value Einsum(Import& op) {
  std::string equation = op.Text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow) + ",";
  std::vector<EinsumTerm> terms;
  Ints all;
  int64_t under_ellipsis = 0;
  for (size_t begin = 0, end = 0; begin < left.size(); begin = end + 1) {
    end = left.find(',', begin);
    const std::string text = left.substr(begin, end - begin);
    Value x = op.Input(terms.size());
    const int64_t unnamed = x.rank() - std::ssize(Labels(text, 0));
    const Ints labels = Labels(text, unnamed);
    Require(labels.size() == x.rank(), "the term '{}' does not fit rank {}", text, x.rank());
    under_ellipsis = std::max(under_ellipsis, unnamed);
    all = Join(std::move(all), labels);
    terms.push_back(TakeDiagonals({x, labels}));
  }
  Require(terms.size() == op.input_count(), "its equation has {} terms for {} inputs", terms.size(), op.input_count());
  Ints wanted = Labels(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), under_ellipsis);
  for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::count(all.begin(), all.end(), letter) == 1) wanted.push_back(letter);
  }
  EinsumTerm result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Ints kept = wanted;
    for (size_t later = i + 1; later < terms.size(); ++later) kept = Join(std::move(kept), terms[later].labels);
    result = Contract(result, terms[i], kept);
  }
  result = SumAllBut(result, wanted);
  Require(result.labels.size() == wanted.size(), "its output repeats a label, or has one that no input has");
  return result.Ordered(wanted);
}

}  // namespace

Rows EinsumRows() { return {{"Einsum", 12, Einsum}}; }

}  // namespace hb::onnx
