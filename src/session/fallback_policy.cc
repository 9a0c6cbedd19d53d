#include "session/fallback_policy.h"

#include <set>

#include "onnx/import.h"

namespace hb {
namespace {

// ONNX Runtime replaces a function that nobody takes with its body, and then offers the graph again.
bool MayBeInlined(const onnx::Node& node) {
  const bool has_kernels = node.domain == "com.microsoft" || node.domain == "ai.onnx.ml";
  return !node.importer && !has_kernels && !onnx::WhyLeftOut(onnx::QualifiedName(node));
}

// When ONNX Runtime writes a context model, it keeps only the initializers that some node lists as an input. It then
// fails on a body that reads any other, with an error about the order of nodes.
void ExpectCapturesSurvive(const onnx::Model& model, const Refusals& refusals) {
  std::set<int> kept(model.main.outputs.begin(), model.main.outputs.end());
  for (size_t index = 0; index < refusals.size(); ++index) {
    if (refusals[index]) kept.insert(model.main.nodes[index].inputs.begin(), model.main.nodes[index].inputs.end());
  }
  for (size_t index = 0; index < refusals.size(); ++index) {
    const onnx::Node& node = model.main.nodes[index];
    for (const int id : node.captures) {
      if (!refusals[index] || !model.values[id].constant || kept.contains(id)) continue;
      Fail(
          "No context model can be written. The {} node '{}' stays with ONNX Runtime, because {}. Its body reads the "
          "outer initializer '{}', which ONNX Runtime leaves out of a context model. Move that initializer into the "
          "body, or open the model itself: the cache also spares the compile.",
          node.op, node.name, refusals[index]->text, model.values[id].name);
    }
  }
}

}  // namespace

FallbackSummary EnforceFallbackPolicy(const Offer& offer, const Options& options, const Device& device) {
  const auto& [refusals, groups, steered] = offer.partitioning;
  const std::string target = device.target().Describe();
  const std::optional<Refusal> commonest = CommonestRefusal(offer.model, refusals);
  size_t taken = offer.nodes_before, left = 0, inlinable = 0;
  for (const std::vector<int>& group : groups) taken += group.size();
  for (size_t index = 0; index < refusals.size(); ++index) {
    if (!refusals[index] || IsRefusedAs(refusals[index], RefusalKind::kAlreadyAssigned)) continue;
    ++left;
    if (MayBeInlined(offer.model.main.nodes[index])) ++inlinable;
  }
  if (options.disable_cpu_ep_fallback && left > inlinable) {
    Fail(
        "CPU fallback is disabled, and {} cannot run {} of {} nodes: {}. Allow the fallback, or see `hexbridge check`.",
        target, left, taken + left, ListRefusals(offer.model, refusals));
  }
  const bool is_backend_named = !options.backend_type.empty() || !options.backend_path.empty();
  if (commonest && commonest->kind == RefusalKind::kChipLacksFp16 && is_backend_named) {
    Fail("This float model cannot run on {}: {}.", target, commonest->text);
  }
  if (options.context_enable && taken == 0 && inlinable == 0 && !offer.is_body) {
    Fail("No context model can be written, because {} takes no node. The commonest reason: {}.", target,
         commonest ? commonest->text : "there is none to take");
  }
  if (options.context_enable && inlinable == 0) ExpectCapturesSurvive(offer.model, refusals);
  if (!commonest && (taken > 0 || left == 0)) return {};
  std::string text = fmt::format(
      "{} of {} nodes run on {}, in {} partitions; {} stay with ONNX Runtime. The commonest reason: {}. `hexbridge "
      "check` lists them all.",
      taken, taken + left, target, offer.partitions_before + groups.size(), left, commonest.value_or(Offloaded()).text);
  if (taken == 0 && device.profile.level != qnn::Profiling::kOff) {
    text += fmt::format(" Nothing runs on this provider, which is why the profile {} is empty.",
                        TextOf(device.profile.path));
  }
  // With CPU fallback disabled the session may fail before its first run, so the summary cannot wait for that.
  return {std::move(text), !offer.is_body && (inlinable == 0 || options.disable_cpu_ep_fallback)};
}

}  // namespace hb
