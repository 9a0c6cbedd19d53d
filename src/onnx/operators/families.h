// The families of ONNX operators. Each is one file of importers, which ends with its rows of the operator table.
#pragma once

#include "onnx/import.h"

namespace hb::onnx {

using Rows = std::vector<Importer>;

Rows ActivationRows();
Rows ArithmeticRows();
Rows AttentionRows();
Rows ContribAttentionRows();
Rows ControlFlowRows();
Rows ConvolutionRows();
Rows EinsumRows();
Rows FourierRows();
Rows GroupedAttentionRows();
Rows IndexingRows();
Rows LinearRows();
Rows MovementRows();
Rows NormRows();
Rows PoolingRows();
Rows QuantizationRows();
Rows QuantizedLayerRows();
Rows RecurrentRows();
Rows ReductionRows();
Rows ResizeRows();
Rows SamplingRows();
Rows ShapeRows();

// Operators that stay with ONNX Runtime, in groups that share a reason.
struct LeftOut {
  RefusalKind kind;
  std::string_view reason;
  std::vector<std::string_view> names;
};
const std::vector<LeftOut>& LeftOutOperators();

}  // namespace hb::onnx
