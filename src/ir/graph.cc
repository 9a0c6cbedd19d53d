#include "ir/graph.h"

#include "base/error.h"
#include "ir/op_table.h"

namespace hb {

Value Graph::Input(int index, TensorType type) {
  Verify(type);
  if (type.count() == 0) return Const(std::move(type), Constant::Of({}));
  return Add(Op::kInput, {}, {{AttrKey::kIndex, index}}, std::move(type));
}

Value Graph::Const(TensorType type, ConstantPtr bytes) {
  Value value = Add(Op::kConstant, {}, {}, std::move(type));
  if (bytes->size() != value.type().bytes()) {
    Fail<InvalidArgument>("a constant of type {} holds {} bytes", ToString(value.type()), bytes->size());
  }
  value->constant = std::move(bytes);
  return value;
}

Value Graph::Add(Op op, Values inputs, Attrs attrs, TensorType type) {
  Verify(type);
  if (size_ % kBlockSize == 0) blocks_.emplace_back().reserve(kBlockSize);
  blocks_.back().push_back({this, static_cast<int>(size_), op, std::move(inputs), std::move(attrs), std::move(type)});
  const Value node = at(size_++);
  if (op != Op::kConstant) node->origins = current_origins;
  return node;
}

Values Graph::Order(const Values& roots) const {
  Values order;
  std::vector<bool> seen(size_);
  std::vector<std::pair<Value, size_t>> path;  // a node, and how many of its inputs are done
  const auto use = [&](Value value) {
    if (!seen[value->id]) {
      seen[value->id] = true;
      value->uses = 0;
      path.emplace_back(value, 0);
    }
    ++value->uses;
  };
  for (Value root : roots) {
    for (use(root); !path.empty();) {
      const auto [node, done] = path.back();
      if (done < node->inputs.size()) {
        ++path.back().second;
        use(node->inputs[done]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

Values Graph::Inputs() const {
  Values inputs = Order();
  EraseIf(inputs, [](Value node) { return !node.is(Op::kInput); });
  std::stable_sort(inputs.begin(), inputs.end(),
                   [](Value a, Value b) { return a.attrs().Int(AttrKey::kIndex) < b.attrs().Int(AttrKey::kIndex); });
  return inputs;
}

std::string Graph::NameOf(Value value) const {
  if (!origin_names || value->origins.empty()) return std::string(Def(value.op()).name);
  return (*origin_names)[value->origins[0]];
}

void Transform(Graph& graph, const std::function<Value(Value, Values)>& convert) {
  Values converted(graph.size());
  for (Value node : graph.Order()) {
    Values inputs = node->inputs;
    for (Value& input : inputs) input = converted[input->id];
    graph.current_origins = node->origins;
    converted[node->id] = convert(node, std::move(inputs));
  }
  for (Value& output : graph.outputs) output = converted[output->id];
}

std::unique_ptr<Graph> Clone(const Graph& graph) {
  auto copy = std::make_unique<Graph>();
  copy->origin_names = graph.origin_names;
  Values copies(graph.size());
  for (Value node : graph.Order()) {
    Values inputs = node->inputs;
    for (Value& input : inputs) input = copies[input->id];
    Value made = copies[node->id] = copy->Add(node.op(), std::move(inputs), node.attrs(), node.type());
    made->constant = node->constant;
    made->origins = node->origins;
  }
  for (Value output : graph.outputs) copy->outputs.push_back(copies[output->id]);
  return copy;
}

Call CallOf(Value node) {
  Call call{node.op(), node.attrs(), {}, node.type()};
  call.inputs.reserve(node->inputs.size());
  for (Value input : node->inputs) call.inputs.push_back(input.type());
  return call;
}

std::string Signature(Value node) {
  std::string operands;
  for (Value input : node->inputs) operands += (operands.empty() ? "" : ", ") + ToString(input.type());
  return fmt::format("{}({}) -> {}", Def(node.op()).name, operands, ToString(node.type()));
}

std::string ToString(const Graph& graph) {
  std::string text;
  for (Value node : graph.Order()) {
    text += fmt::format("%{} = {}", node->id, Def(node.op()).name);
    for (Value input : node->inputs) text += fmt::format(" %{}", input->id);
    for (const Attr& attr : node.attrs().items) {
      const std::string number = attr.real != 0 ? fmt::to_string(attr.real) : fmt::to_string(attr.integer);
      text += fmt::format(" {}={}", NameOf(attr.key), attr.list.empty() ? number : ToString(attr.list));
    }
    text += fmt::format(" : {}\n", ToString(node.type()));
  }
  text += "return";
  for (Value output : graph.outputs) text += fmt::format(" %{}", output->id);
  return text + "\n";
}

}  // namespace hb
