#include "onnx/model.h"

#include <fmt/format.h>

namespace hb::onnx {
namespace {

struct OnnxTypeRow {
  int onnx_type;
  DType dtype;
  int bits = 0;
};

using enum DType;
constexpr OnnxTypeRow kTypes[] = {{1, kFloat32},   {2, kUInt8},    {3, kInt8},      {4, kUInt16},
                                  {5, kInt16},     {6, kInt32},    {7, kInt64},     {9, kBool},
                                  {10, kFloat16},  {11, kFloat64}, {12, kUInt32},   {13, kUInt64},
                                  {21, kUInt8, 4}, {22, kInt8, 4}, {25, kUInt8, 2}, {26, kInt8, 2}};

std::string ForeignName(int64_t onnx_type) {
  if (onnx_type == 8) return "string";
  if (onnx_type == 14 || onnx_type == 15) return "complex";
  if (onnx_type == 16) return "bfloat16";
  if ((onnx_type >= 17 && onnx_type <= 20) || onnx_type == 24) return "float8";
  return onnx_type == 23 ? "float4" : fmt::format("number {}", onnx_type);
}

}  // namespace

uint64_t WeightBytes(const Model& model) {
  uint64_t bytes = 0;
  for (const ValueInfo& value : model.values) bytes += value.constant ? value.constant->size() : 0;
  return bytes;
}

void NameNodes(Model& model) {
  auto names = std::make_shared<std::vector<std::string>>();
  for (const Node& node : model.main.nodes) names->push_back(node.name);
  model.node_names = std::move(names);
}

ValueInfo ElementInfo(int64_t onnx_type) {
  for (const OnnxTypeRow& row : kTypes) {
    if (row.onnx_type == onnx_type) return {.dtype = row.dtype, .bits = row.bits};
  }
  return {.foreign_type = onnx_type == 0 ? "" : ForeignName(onnx_type)};
}

int OnnxTypeOf(DType dtype, int bits) {
  for (const OnnxTypeRow& row : kTypes) {
    if (row.dtype == dtype && row.bits == bits) return row.onnx_type;
  }
  return 0;
}

std::optional<TensorType> StaticType(const ValueInfo& info) {
  if (!info.dtype || !info.dims) return std::nullopt;
  TensorType type(*info.dtype, {});
  for (const Dim& dim : *info.dims) {
    if (dim.size < 0) return std::nullopt;
    type.shape.push_back(dim.size);
  }
  return type;
}

}  // namespace hb::onnx
