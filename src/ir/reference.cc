#include "ir/reference.h"

#include "base/blob.h"
#include "ir/op_table.h"

namespace hb {
namespace {

// Whether the kernel can be given the operands as they are: none is quantized, or the kernel only moves levels, or it
// applies the scales itself.
bool RunsOnLevels(const Call& call) {
  if (Has(call.op, kDeclaresType) || call.op == Op::kReshape || call.op == Op::kTranspose) {
    return Has(call.op, kDeclaresType) || (call.output.quant && call.output.quant->per_axis()) ||
           call.inputs[0].element() == call.output.element();
  }
  const auto same = [&](const TensorType& type) { return type.element() == call.output.element(); };
  if (Has(call.op, kMovesValues)) return same(call.inputs[0]);
  if (call.op == Op::kConcat) return std::all_of(call.inputs.begin(), call.inputs.end(), same);
  return !call.output.quant &&
         std::none_of(call.inputs.begin(), call.inputs.end(), [](const TensorType& type) { return !!type.quant; });
}

void ConvertTensor(const TensorType& from, const void* source, const TensorType& to, void* target) {
  reference::Convert({Op::kConvert, {}, {from}, to}, {&source, 1}, target);
}

}  // namespace

void Evaluate(const Call& call, std::span<const void* const> inputs, void* output) {
  if (call.output.count() == 0) return;
  const ReferenceKernel kernel = Def(call.op).reference;
  if (RunsOnLevels(call)) return kernel(call, inputs, output);

  Call real = call;
  std::vector<std::shared_ptr<std::byte>> buffers;
  std::vector<const void*> operands(inputs.begin(), inputs.end());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!call.inputs[i].quant) continue;
    real.inputs[i] = {DType::kFloat32, call.inputs[i].shape};
    operands[i] = buffers.emplace_back(Allocate(real.inputs[i].bytes())).get();
    ConvertTensor(call.inputs[i], inputs[i], real.inputs[i], buffers.back().get());
  }
  if (!call.output.quant) return kernel(real, operands, output);
  real.output = {DType::kFloat32, call.output.shape};
  const auto result = Allocate(real.output.bytes());
  kernel(real, operands, result.get());
  ConvertTensor(real.output, result.get(), call.output, output);
}

}  // namespace hb
