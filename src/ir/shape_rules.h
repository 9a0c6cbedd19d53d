// The shape rules: the `infer` column of the operator table. Each returns the type of a primitive's result, or throws
// if the operands and attributes do not fit. A rule checks everything that a kernel relies on, since graphs also arrive
// from other QNN clients and from files.
#pragma once

#include "ir/graph.h"

namespace hb::rule {

TensorType Elementwise(const Values& in, const Attrs& attrs);
TensorType Test(const Values& in, const Attrs& attrs);
TensorType Select(const Values& in, const Attrs& attrs);
TensorType Reshape(const Values& in, const Attrs& attrs);
TensorType Transpose(const Values& in, const Attrs& attrs);
TensorType Slice(const Values& in, const Attrs& attrs);
TensorType Concat(const Values& in, const Attrs& attrs);
TensorType Tile(const Values& in, const Attrs& attrs);
TensorType Pad(const Values& in, const Attrs& attrs);
TensorType Gather(const Values& in, const Attrs& attrs);
TensorType GatherElements(const Values& in, const Attrs& attrs);
TensorType GatherNd(const Values& in, const Attrs& attrs);
TensorType ScatterElements(const Values& in, const Attrs& attrs);
TensorType ScatterNd(const Values& in, const Attrs& attrs);
TensorType SpaceToDepth(const Values& in, const Attrs& attrs);
TensorType DepthToSpace(const Values& in, const Attrs& attrs);
TensorType Reduce(const Values& in, const Attrs& attrs);
TensorType ArgExtreme(const Values& in, const Attrs& attrs);
TensorType AlongAxis(const Values& in, const Attrs& attrs);
TensorType TopK(const Values& in, const Attrs& attrs);
TensorType TopKIndices(const Values& in, const Attrs& attrs);
TensorType Norm(const Values& in, const Attrs& attrs);
TensorType InstanceNorm(const Values& in, const Attrs& attrs);
TensorType GroupNorm(const Values& in, const Attrs& attrs);
TensorType Conv(const Values& in, const Attrs& attrs);
TensorType TransposeConv(const Values& in, const Attrs& attrs);
TensorType Pool(const Values& in, const Attrs& attrs);
TensorType Resize(const Values& in, const Attrs& attrs);
TensorType GridSample(const Values& in, const Attrs& attrs);
TensorType Lrn(const Values& in, const Attrs& attrs);
TensorType MatMul(const Values& in, const Attrs& attrs);
TensorType BlockMatMul(const Values& in, const Attrs& attrs);
TensorType Loop(const Values& in, const Attrs& attrs);
TensorType LoopResult(const Values& in, const Attrs& attrs);
TensorType WindowSoftmax(const Values& in, const Attrs& attrs);
TensorType Attention(const Values& in, const Attrs& attrs);

}  // namespace hb::rule
