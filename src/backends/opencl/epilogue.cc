#include "backends/opencl/epilogue.h"

#include "backends/opencl/formulas.h"
#include "base/error.h"
#include "ir/ops.h"

namespace hb::opencl {
namespace {

// Whether `value` is a scalar constant. Such a value is passed as a kernel argument, which saves a buffer and a load.
bool IsNumber(Value value) { return value.is_constant() && value.count() == 1; }

Value QuantizedSide(Value node) {
  return node.is(Op::kQuantize) ? node : node.is(Op::kDequantize) ? node.input(0) : Value();
}

// Translates a chain of elementwise nodes into OpenCL statements, with a new variable for each value.
class ChainWriter {
 public:
  // The names of variables start with `prefix`, so that two chains can be in one kernel.
  ChainWriter(Launch& launch, const Frame& frame, char prefix) : launch_(launch), frame_(frame), prefix_(prefix) {}

  void Start(Value head) {
    const std::string_view lane = LaneOf(head.dtype());
    const std::string given = Declare(lane, fmt::format("TO({}, head)", lane));
    variables_.emplace_back(head, Declare(lane, Wrapped(head.dtype(), given)));
  }

  void Apply(Value node) {
    std::vector<std::string> operands;
    for (Value input : node->inputs) operands.push_back(VariableOf(input));
    if (Value quantized = QuantizedSide(node)) {
      const auto [scales, zeros] = QuantConstants(node.graph(), quantized.type());
      operands.push_back(VariableOf(scales));
      operands.push_back(VariableOf(zeros));
    }
    for (const double number : NumbersOf(node)) {
      launch_.Float(operands.emplace_back(NewName()), number);
    }
    if (CanFail(node)) launch_.AllowFaults();
    const std::string result = NewName();
    text_ += Statement(node, operands, result);
    variables_.emplace_back(node, result);
  }

  // Returns the variable that holds `value`. If the chain has not computed it, this adds a kernel argument and reads
  // it.
  std::string VariableOf(Value value) {
    for (const auto& [known, name] : variables_) {
      if (known == value) return name;
    }
    const std::string parameter = NewName();
    const std::string_view lane = LaneOf(value.dtype());
    std::string name;
    if (IsNumber(value)) {
      launch_.Scalar(parameter, value);
      name = Declare(lane, parameter);
    } else {
      launch_.Read(parameter, Framed(launch_.builder().ViewOf(value)), frame_.split);
      name = Declare(lane, fmt::format("READ({}, row, column, n)", parameter));
      if (value.dtype() == DType::kBool) name = Declare(lane, Wrapped(DType::kBool, name));
    }
    return variables_.emplace_back(value, name).second;
  }

  DeviceView Framed(const DeviceView& view) const {
    const DeviceView whole = Broadcasted(view, frame_.shape);
    return frame_.transposed ? Transposed(whole) : whole;
  }

  void Define(std::string_view macro, std::string_view last_statement) {
    launch_.Define(fmt::format("{}(head, row, column, n)", macro),
                   fmt::format("do {{ {}{} }} while (0)", text_, last_statement));
  }

 private:
  std::string NewName() { return fmt::format("{}{}", prefix_, names_++); }

  std::string Declare(std::string_view lane, std::string_view value) {
    std::string name = NewName();
    text_ += fmt::format("const VECTOR({}) {} = {}; ", lane, name, value);
    return name;
  }

  Launch& launch_;
  const Frame& frame_;
  char prefix_;
  int names_ = 0;
  std::vector<std::pair<Value, std::string>> variables_;
  std::string text_;
};

template <class T>
Value ConstantOf(Graph& graph, DType dtype, const Shape& shape, const std::vector<T>& values) {
  return graph.Const({dtype, shape}, Constant::Of(CopyBlob(values.data(), values.size() * sizeof(T))));
}

}  // namespace

void DefineFinish(Launch& launch, const Fusion& fusion, const DeviceView& result, const Frame& frame) {
  ChainWriter writer(launch, frame, 'e');
  if (fusion.head) writer.Start(fusion.head);
  for (Value node : fusion.chain) writer.Apply(node);
  const std::string value = writer.VariableOf(fusion.root);
  launch.Write("result", writer.Framed(result), frame.split);
  writer.Define("FINISH", fmt::format("STORE(result, AT(result, row, column), n, {});", value));
}

void DefineScore(Launch& launch, const backend::Attention& attention, const Frame& frame) {
  ChainWriter writer(launch, frame, 's');
  writer.Start(attention.scores);
  for (Value node : attention.pre_softmax) writer.Apply(node);
  writer.Define("SCORE", fmt::format("head = {};", writer.VariableOf(attention.softmax.input(0))));
}

std::vector<DeviceView> ChainOperands(ScheduleBuilder& builder, const Fusion& fusion) {
  std::vector<DeviceView> views;
  const auto add = [&](Value value) {
    if (IsNumber(value) || std::find(fusion.chain.begin(), fusion.chain.end(), value) != fusion.chain.end()) return;
    views.push_back(Broadcasted(builder.ViewOf(value), fusion.root.shape()));
  };
  add(fusion.root);
  for (Value node : fusion.chain) {
    for (Value input : node->inputs) add(input);
    if (Value quantized = QuantizedSide(node)) add(QuantConstants(node.graph(), quantized.type()).first);
  }
  return views;
}

std::pair<Value, Value> QuantConstants(Graph& graph, const TensorType& type) {
  const Quant& quant = *type.quant;
  const Shape shape = quant.per_axis() ? With(Shape(type.rank() - quant.axis, 1), 0, type.shape[quant.axis]) : Shape();
  return {ConstantOf(graph, DType::kFloat32, shape, quant.scales),
          ConstantOf(graph, DType::kInt32, shape, quant.zero_points)};
}

}  // namespace hb::opencl
