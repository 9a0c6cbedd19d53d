// Each family of operators is one file, which ends with its rows of the table.
#pragma once

#include "onnx/import.h"

namespace hb::onnx {

using Rows = std::vector<Importer>;

Rows ActivationRows();
Rows ArithmeticRows();
Rows ConvolutionRows();
Rows IndexingRows();
Rows LinearRows();
Rows MovementRows();
Rows NormRows();
Rows PoolingRows();
Rows QuantisationRows();
Rows ReductionRows();
Rows ResizeRows();
Rows ShapeRows();

}  // namespace hb::onnx
