#include "onnx/digest.h"

#include "ir/serialize.h"
#include "onnx/serialize.h"

namespace hb::onnx {

Digest DigestOf(const Model& model) {
  ByteWriter out;
  PutBody(out, model.main);
  for (const ValueInfo& value : model.values) {
    const std::optional<TensorType> type = value.constant ? StaticType(value) : std::nullopt;
    out.Put(type.has_value());
    if (!type) continue;
    hb::Put(out, *type);
    out.Put(Hash(value.constant->Read().view()));
  }
  return Hash(out.bytes);
}

}  // namespace hb::onnx
