#include "session/fallback_policy.h"

#include "onnx/import.h"

namespace hb {
namespace {

// ONNX Runtime replaces a function that nobody takes with its body, and then offers the graph again.
bool MayBeInlined(const onnx::Node& node) {
  const bool has_kernels = node.domain == "com.microsoft" || node.domain == "ai.onnx.ml";
  return !node.importer && !has_kernels && !onnx::WhyLeftOut(onnx::QualifiedName(node));
}

}  // namespace

FallbackSummary EnforceFallbackPolicy(const Offer& offer, const Options& options, const Device& device) {
  const auto& [refusals, groups] = offer.partitioning;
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
  if (commonest && commonest->kind == RefusalKind::kChipLacksFp16 && is_backend_named &&
      !onnx::HasQuantization(offer.model)) {
    Fail("This float model cannot run on {}: {}.", target, commonest->text);
  }
  if (options.context_enable && taken == 0 && inlinable == 0 && !offer.is_body) {
    Fail("No context model can be written, because {} takes no node. The commonest reason: {}.", target,
         commonest ? commonest->text : "there is none to take");
  }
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
