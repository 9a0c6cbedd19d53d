// The operator table, and why the operators that are not in it stay with ONNX Runtime.
#include "onnx/operators/families.h"

namespace hb::onnx {

const std::vector<Importer>& Importers() {
  static const Rows table = [] {
    Rows all;
    for (const auto family : {ActivationRows, ArithmeticRows, ConvolutionRows, IndexingRows, LinearRows, MovementRows,
                              NormRows, PoolingRows, QuantisationRows, ReductionRows, ResizeRows, ShapeRows}) {
      for (Importer& row : family()) all.push_back(std::move(row));
    }
    return all;
  }();
  return table;
}

std::string_view WhyLeftOut(std::string_view name) {
  return name == "NonZero" ? "the shape of its output depends on the values of its input" : "";
}

}  // namespace hb::onnx
