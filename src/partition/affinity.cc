#include "partition/affinity.h"

#include <nlohmann/json.hpp>

#include "base/files.h"

namespace hb {
namespace {

// Whether each name is pinned to the CPU.
using Pins = std::map<std::string, bool>;

Pins ReadPins(const nlohmann::json& root, const std::string& section, std::string_view own) {
  Pins pins;
  const nlohmann::json entries = root.value(section, nlohmann::json::object());
  if (!entries.is_object()) Fail("its {} must be an object", section);
  for (const auto& [name, value] : entries.items()) {
    const nlohmann::json& one = value.is_array() && value.size() == 1 ? value[0] : value;
    std::string backend = one.is_string() ? Lowercase(Trim(one.get<std::string>())) : one.dump();
    if (backend == "npu") backend = "htp";
    if (backend != "cpu" && backend != own)
      Fail("it pins {} to {}, but this session has only {} and cpu", name, backend, own);
    pins[section == "op_type" ? Lowercase(name) : name] = backend == "cpu";
  }
  return pins;
}

std::pair<Pins, Pins> ReadAffinity(const std::string& path, std::string_view own) {
  if (path.empty()) return {};
  try {
    const nlohmann::json root = nlohmann::json::parse(ReadFile(PathOf(path)).view());
    if (!root.is_object()) Fail("it must hold an object");
    for (const auto& [key, value] : root.items()) {
      if (key != "op_type" && key != "op_name") Fail("it holds '{}', where only op_type and op_name are known", key);
    }
    return {ReadPins(root, "op_type", own), ReadPins(root, "op_name", own)};
  } catch (const nlohmann::json::parse_error& error) {
    // The parser's own text quotes the file's bytes, and Python cannot raise a message that is not UTF-8.
    Fail<InvalidArgument>(
        "The option op_affinity cannot be '{}': it is not JSON in UTF-8, from byte {} on. Mend it there, or, if it is "
        "in UTF-16 as Windows PowerShell writes, save it as UTF-8.",
        path, error.byte);
  } catch (const std::exception& error) {
    Fail<InvalidArgument>("The option op_affinity cannot be '{}': {}.", path, error.what());
  }
}

}  // namespace

void ApplyAffinity(const onnx::Model& model, const Target& target, const PartitionSettings& settings,
                   Diagnostics& diagnostics, Refusals& refusals) {
  if (settings.op_affinity.empty() && settings.keep_on_cpu.empty()) return;
  const auto [by_type, by_name] = ReadAffinity(settings.op_affinity, target.type);
  // The whole text is tried as a name too, since a name may hold a comma.
  const std::vector<std::string> items = Split(settings.keep_on_cpu, ',');
  std::set<std::string> names(items.begin(), items.end()), types, seen_names, seen_types;
  for (const std::string& item : items) types.insert(Lowercase(item));
  for (size_t index = 0; index < refusals.size(); ++index) {
    const onnx::Node& node = model.main.nodes[index];
    const std::string type = Lowercase(node.op);
    seen_names.insert(node.name);
    seen_types.insert(type);
    const bool is_whole = node.name == settings.keep_on_cpu;
    if (IsRefusedAs(refusals[index], RefusalKind::kAlreadyAssigned)) continue;
    if (is_whole || names.contains(node.name) || types.contains(type)) {
      refusals[index] = {RefusalKind::kKeptOnCpu, "keep_on_cpu names it"};
    } else if (by_name.contains(node.name) ? by_name.at(node.name) : by_type.contains(type) && by_type.at(type)) {
      refusals[index] = {RefusalKind::kPinned, "op_affinity pins it to the CPU"};
    }
  }
  // In a later round of partitioning, the nodes that we took before have lost their names.
  if (HasAssignedNodes(refusals)) return;
  const auto warn_if_absent = [&](std::string_view what, const std::string& name, const std::set<std::string>& seen) {
    if (seen.contains(name)) return;
    diagnostics.WarnOnce(
        fmt::format("No {} is named '{}', so pinning it has no effect. ONNX Runtime's optimiser may have fused it. The "
                    "nearest is '{}'.",
                    what, name, Nearest(name, {seen.begin(), seen.end()})));
  };
  for (const auto& [name, on_cpu] : by_name) warn_if_absent("node", name, seen_names);
  for (const auto& [type, on_cpu] : by_type) warn_if_absent("operator", type, seen_types);
  if (seen_names.contains(settings.keep_on_cpu)) return;
  seen_names.insert(seen_types.begin(), seen_types.end());
  for (const std::string& name : names) {
    if (!seen_types.contains(Lowercase(name))) warn_if_absent("node or operator", name, seen_names);
  }
}

}  // namespace hb
