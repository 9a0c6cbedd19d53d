#include "onnx/ep_context_node.h"

#include <algorithm>

#include "base/text.h"

namespace hb::onnx {
namespace {

template <class T>
const T* FindAttribute(const Node& node, std::string_view name) {
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name == name) return std::get_if<T>(&attribute.value);
  }
  return nullptr;
}
}  // namespace

std::string_view TextAttribute(const Node& node, std::string_view name) {
  const auto* text = FindAttribute<std::string>(node, name);
  return text ? std::string_view(*text) : "";
}
int64_t IntAttribute(const Node& node, std::string_view name, int64_t fallback) {
  const auto* number = FindAttribute<int64_t>(node, name);
  return number ? *number : fallback;
}

bool IsQnnContextNode(const Node& node) {
  const std::string source = Lowercase(TextAttribute(node, "source"));
  return node.op == "EPContext" && (source == "qnn" || source == "qnnexecutionprovider");
}

std::string_view BackendOfContexts(const Model& model) {
  const auto node = std::ranges::find_if(model.main.nodes, IsQnnContextNode);
  if (node == model.main.nodes.end()) return "";
  const std::string_view made_for = TextAttribute(*node, "hardware_architecture");
  return made_for == "cpu" ? "cpu" : made_for == "gpu" ? "gpu" : "htp";
}

}  // namespace hb::onnx
