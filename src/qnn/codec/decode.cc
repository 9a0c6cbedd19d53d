#include "qnn/codec/decode.h"

#include <unordered_map>

#include "base/error.h"
#include "ir/elements.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "qnn/codec/tensor.h"

namespace hb::qnn {
namespace {

using enum Op;

// An op config that remembers which of its parameters were read.
class Reader {
 public:
  Reader(const abi::OpConfig& config, const Values& operands) : inputs(operands), config_(config) {
    if (config.output_count == 0 || inputs.empty() || config.param_count > 64) Refuse("a malformed op config");
    for (uint32_t i = 0; i < config.output_count; ++i) outputs.push_back(DecodeType(config.outputs[i]));
  }

  double Number(std::string_view name, double fallback = 0) {
    const abi::Param* param = Find(name, abi::Param::kScalar);
    return param ? LoadElement<double>(DecodeDataType(param->scalar.type), &param->scalar.bits, 0) : fallback;
  }
  int64_t Int(std::string_view name, int64_t fallback = 0) { return static_cast<int64_t>(Number(name, fallback)); }

  Ints List(std::string_view name) {
    const abi::Param* param = Find(name, abi::Param::kTensor);
    if (!param) return {};
    const TensorType type = DecodeType(param->tensor);
    if (param->tensor.size != type.bytes() || (type.bytes() && !param->tensor.data)) Refuse("{} has no data", name);
    Ints values(type.count());
    LoadElements(type.dtype, param->tensor.data, 0, 1, type.count(), values.data());
    return values;
  }

  void Expect(std::string_view name, double value) {
    if (Number(name, value) != value) Refuse("{} takes only {}={}", config_.type, name, value);
  }

  // The attributes of `op`, from the parameters of the same names.
  Attrs AttrsOf(Op op) {
    Attrs attrs;
    attrs.items.reserve(Def(op).params.size());
    for (const auto& [key, encoding, fallback] : Def(op).params) {
      const std::string_view name = NameOf(key);
      if (encoding == ParamEncoding::kNone) {
        attrs.items.emplace_back(key, outputs[0].shape);
      } else if (encoding >= ParamEncoding::kList) {
        Ints list = List(name);
        if (list.empty() && key == AttrKey::kDilation) list = {1, 1};
        if (list.empty() && key == AttrKey::kOutputPadding) list = {0, 0};
        attrs.items.emplace_back(key, std::move(list));
      } else if (const QuantPtr& quant = inputs[0].quant(); encoding == ParamEncoding::kAsInput && quant) {
        attrs.items.emplace_back(key, (Number(name, quant->zero_point()) - quant->zero_point()) * quant->scale());
      } else if (encoding == ParamEncoding::kFloat || encoding == ParamEncoding::kAsInput) {
        attrs.items.emplace_back(key, Number(name, fallback));
      } else {
        const int64_t value = Int(name, static_cast<int64_t>(fallback));
        attrs.items.emplace_back(key, key == AttrKey::kAxis ? NormalizeAxis(value, inputs[0].rank()) : value);
      }
    }
    return attrs;
  }

  Value Finish(Op op, Values operands, Attrs attrs) {
    return MakeChecked(op, std::move(operands), std::move(attrs), outputs[0]);
  }
  Value As(Op op) { return Finish(op, inputs, AttrsOf(op)); }

  // For operators that are decomposed in floats: Real dequantizes an input, and Stored quantizes the result if the
  // output is quantized.
  Value Real(size_t index) const {
    Value input = inputs.at(index);
    return input.quant() ? Dequantize(input) : input;
  }
  Value Stored(Value real) const { return outputs[0].quant ? Quantize(real, outputs[0]) : real; }

  void ExpectAllRead() const {
    for (uint32_t i = 0; i < config_.param_count; ++i) {
      if (!(read_ >> i & 1)) Refuse("{} has no parameter {}", config_.type, config_.params[i].name);
    }
  }

  const Values& inputs;
  std::vector<TensorType> outputs;

 private:
  const abi::Param* Find(std::string_view name, abi::Param::Kind kind) {
    for (uint32_t i = 0; i < config_.param_count; ++i) {
      if (config_.params[i].name != name || config_.params[i].kind != kind) continue;
      read_ |= uint64_t{1} << i;
      return &config_.params[i];
    }
    return nullptr;
  }

  const abi::OpConfig& config_;
  uint64_t read_ = 0;
};

// Decodes an operator whose parameter `operation` is an index into `ops`. kCount marks an operation that we lack.
Values OneOf(Reader& op, std::initializer_list<Op> ops) {
  const auto operation = static_cast<size_t>(op.Int("operation"));
  if (operation >= ops.size() || ops.begin()[operation] == kCount) Refuse("operation {} is not supported", operation);
  return {op.As(ops.begin()[operation])};
}

Values AnyBinary(Reader& op) {
  return OneOf(op, {kAdd, kAnd, kDiv,   kEqual, kCount,    kFmod, kGreater, kGreaterEqual, kLess, kLessEqual,
                    kMax, kMin, kCount, kMul,   kNotEqual, kOr,   kPow,     kCount,        kSub,  kXor});
}

Values AnyUnary(Reader& op) {
  return OneOf(op, {kAbs, kAsin, kAtan, kCeil, kCos, kExp, kFloor, kLog, kNeg, kNot, kCount, kRound, kRsqrt, kSign,
                    kSin, kSqrt});
}

Values AnyNeuron(Reader& op) {
  if (op.Int("operation") == 2) return {op.Stored(Clip(op.Real(0) * op.Number("alpha") + op.Number("beta"), 0, 1))};
  return OneOf(op, {kElu, kGelu, kCount, kHardSwish, kRelu, kClip, kSigmoid, kSoftplus, kTanh});
}

Values Convolution(Reader& op) {
  op.Expect("reuse_sparse_indices", 0);
  return {op.As(kConv)};
}

Values Depthwise(Reader& op) {
  return {op.Finish(kConv, op.inputs, op.AttrsOf(kConv).With({AttrKey::kGroup, op.inputs[0].dim(-1)}))};
}

Values FullyConnected(Reader& op) {
  op.Int("keep_dims");  // The output's shape tells the same.
  Values inputs = op.inputs;
  const int64_t n = inputs.at(1).dim(0), k = inputs[1].dim(-1), m = inputs[0].count() / std::max<int64_t>(k, 1);
  inputs[0] = Reshape(inputs[0], {m, k});
  Value y = MakeChecked(kMatMul, inputs, {{AttrKey::kTransposeB, 1}}, {op.outputs[0].element(), {m, n}});
  return {Reshape(y, op.outputs[0].shape)};
}

template <Op kPool>
Values Pooling(Reader& op) {
  Attrs attrs = op.AttrsOf(kPool);
  Ints pads = attrs.List(AttrKey::kPadAmount);
  const Ints &stride = attrs.List(AttrKey::kStride), &window = attrs.List(AttrKey::kFilterSize);
  if (op.Int("rounding_mode") == 1) {
    for (int i = 0; i < 2; ++i) {
      const int64_t reach = (op.outputs[0].shape.at(i + 1) - 1) * stride.at(i) + window.at(i);
      pads.at(2 * i + 1) = std::max(pads.at(2 * i + 1), reach - pads[2 * i] - op.inputs[0].dim(i + 1));
    }
    if (attrs.Int(AttrKey::kCountPad) && pads != attrs.List(AttrKey::kPadAmount))
      Refuse("counted padding cannot round up");
  }
  return {op.Finish(kPool, op.inputs, attrs.With({AttrKey::kPadAmount, pads}))};
}

Values ScaledSoftmax(Reader& op) {
  const double beta = op.Number("beta", 1);
  if (beta == 1) return {op.As(kSoftmax)};
  return {op.Stored(Make(kSoftmax, {op.Real(0) * beta}, op.AttrsOf(kSoftmax)))};
}

Values Split(Reader& op) {
  const int axis = NormalizeAxis(op.Int("axis"), op.inputs[0].rank());
  const Ints cuts = Join(Join({0}, op.List("split_index")), {op.inputs[0].dim(axis)});
  Values parts;
  for (size_t i = 0; i + 1 < cuts.size(); ++i) {
    Value part = Slice(op.inputs[0], axis, cuts[i], cuts[i + 1]);
    const Element& wanted = op.outputs.at(i);
    parts.push_back(part.quant() && part.type().element() != wanted ? Requantize(part, wanted) : part);
  }
  return parts;
}

Values BothTopK(Reader& op) {
  op.Expect("largest", 1);
  return {op.As(kTopK), Cast(Make(kTopKIndices, op.inputs, op.AttrsOf(kTopK)), op.outputs.at(1).dtype)};
}

template <Op kArg>
Values IndexOf(Reader& op) {
  return {Cast(Make(kArg, op.inputs, op.AttrsOf(kArg)), op.outputs[0].dtype)};
}

Values BatchNorm(Reader& op) { return {op.Stored(op.Real(0) * op.Real(1) + op.Real(2))}; }

Values LayerNorm(Reader& op) {
  Values inputs = op.inputs;
  if (inputs.size() == 2) inputs.push_back(Full(inputs[0].graph(), op.Real(1).type(), 0));
  return {op.Finish(kLayerNorm, inputs, op.AttrsOf(kLayerNorm))};
}

Values AnyReshape(Reader& op) {
  op.List("axes");  // The output's shape tells the same.
  return {op.As(kReshape)};
}

// The operators that are not simply a primitive of the same name with the same parameters.
// clang-format off
const std::unordered_map<std::string_view, Values (*)(Reader&)>& Decoders() {
  static const std::unordered_map<std::string_view, Values (*)(Reader&)> spellings = {
      {"Argmax", IndexOf<kArgMax>},
      {"Argmin", IndexOf<kArgMin>},
      {"Batchnorm", BatchNorm},
      {"Conv2d", Convolution},
      {"DepthWiseConv2d", Depthwise},
      {"ElementWiseBinary", AnyBinary},
      {"ElementWiseNeuron", AnyNeuron},
      {"ElementWiseUnary", AnyUnary},
      {"ExpandDims", AnyReshape},
      {"FullyConnected", FullyConnected},
      {"LayerNorm", LayerNorm},
      {"PoolAvg2d", Pooling<kAvgPool>},
      {"PoolMax2d", Pooling<kMaxPool>},
      {"Softmax", ScaledSoftmax},
      {"Split", Split},
      {"Squeeze", AnyReshape},
      {"TopK", BothTopK},
  };
  return spellings;
}
// clang-format on

}  // namespace

Values Decode(const abi::OpConfig& config, const Values& inputs) {
  Reader op(config, inputs);
  Values results;
  if (const auto decoder = Decoders().find(config.type); decoder != Decoders().end()) {
    results = decoder->second(op);
  } else if (const OpDef* def = FindOp(config.type)) {
    results = {op.As(def->op)};
  } else {
    Refuse("the operator {} is not supported", config.type);
  }
  op.ExpectAllRead();
  if (results.size() != op.outputs.size()) Refuse("{} has {} outputs", config.type, results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].type() == op.outputs[i]) continue;
    Fail<ShapeMismatch>("{} gives {}, not {}", config.type, ToString(results[i].type()), ToString(op.outputs[i]));
  }
  return results;
}

}  // namespace hb::qnn
