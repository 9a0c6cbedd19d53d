#include "decoder/host.h"

#include <algorithm>

#include "decoder/caches.h"

namespace hb::decoder {

Lengths ReadLengths(const Form& form, std::span<const InputTensor> inputs) {
  const auto refuse = [&](size_t place) {
    Refuse("its input '{}' has the shape {}, which does not fit the others",
           form.host.values[form.host.main.inputs[place]].name, ToString(inputs[place].type().shape));
  };
  Lengths lengths;
  for (size_t place = inputs.size(); place-- > 0;) {
    const OpenType& type = form.inputs[place];
    if (inputs[place].dtype != type.dtype || inputs[place].shape.size() != type.sizes.size()) refuse(place);
    if (const int axis = type.TokenAxis(); axis >= 0) lengths.tokens = inputs[place].shape[axis];
  }
  for (const Cache& cache : form.caches) {
    lengths.batch = inputs[cache.input].shape[0];
    lengths.*cache.rows() = inputs[cache.input].shape[2];
  }
  for (const Cache& cache : form.caches) {
    const std::span<const int64_t> shape = inputs[cache.input].shape;
    if (shape[0] != lengths.batch || shape[2] != lengths.*cache.rows()) refuse(cache.input);
  }
  // With a cache of fixed capacity a mask is shorter than the total, and only the host reads it.
  const auto fits = [&](int64_t dim, const Size& size) {
    return size.length == Length::kTotal || dim == size.At(lengths);
  };
  for (size_t place = 0; place < inputs.size(); ++place) {
    if (!std::ranges::equal(inputs[place].shape, form.inputs[place].sizes, fits)) refuse(place);
  }
  return lengths;
}

Host::Host(const Form& form, std::span<const InputTensor> inputs, const Lengths& lengths)
    : scope_(form.host, graph_, Dialect::kQnn) {
  const onnx::Model& model = form.host;
  const int first_stand_in = static_cast<int>(model.values.size() - form.stand_ins.size());
  for (int id = first_stand_in; const OpenType& type : form.stand_ins)
    scope_.Bind(id++, graph_.Input(0, type.At(lengths)));

  std::vector<bool> is_read(model.values.size());
  for (const int id : model.main.outputs) is_read[id] = true;
  for (const onnx::Node& node : model.main.nodes) {
    for (const std::vector<int>* ids : {&node.inputs, &node.captures}) {
      for (const int id : *ids) {
        if (id >= 0 && !ReadsShape(node)) is_read[id] = true;
      }
    }
  }
  for (size_t place = 0; place < inputs.size(); ++place) {
    const int id = model.main.inputs[place];
    const TensorType type = inputs[place].type();
    scope_.Bind(id, is_read[id] && type.count() > 0
                        ? graph_.Const(type, Constant::Of(CopyBlob(inputs[place].data, type.bytes())))
                        : graph_.Input(0, type));
  }

  const auto append = [&](int, Value cache, Value added) {
    return graph_.Input(0, {added.dtype(), With(added.shape(), 2, cache.dim(2) + added.dim(2))});
  };
  for (const onnx::Node& node : model.main.nodes) {
    const auto record = [&](Role role, Value value) { return parts_[{node.outputs.at(0), role}] = value; };
    const bool is_twin = !node.inputs.empty() && node.inputs[0] >= first_stand_in && FusedOperatorOf(node);
    const onnx::Decoding decoding = is_twin ? onnx::Decoding{record, append, false} : onnx::Decoding();
    try {
      scope_.ImportNode(node, is_twin ? &decoding : nullptr);
    } catch (const Error& error) {
      Refuse("node '{}' ({}): {}", node.name, node.op, error.what());
    }
  }
}

// A Dequantize of a constant stays a node, and so does all that follows it.
Value Host::Folded(Value value) {
  if (value.is_constant()) return value;
  std::map<int, Value> folded;
  for (Value node : graph_.Order({value})) {
    if (node.is(Op::kInput)) Refuse("the host lacks a value that only the layers have");
    Values inputs = node->inputs;
    for (Value& input : inputs) input = folded.at(input->id);
    folded[node->id] = node.is_constant() ? node : Fold(CloneWith(node, std::move(inputs)));
  }
  return folded.at(value->id);
}

Value Host::Get(const HostResult& result) {
  const Value value = result.role == Role::kNone ? scope_.Find(result.value) : parts_[result];
  if (!value) Refuse("'{}' has another form at these sizes", scope_.model.values[result.value].name);
  return onnx::PlainIntegers(Folded(value));
}

}  // namespace hb::decoder
