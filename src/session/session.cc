// The session up to Compile: options, placement, and telling the user of it.
#include "session/session.h"

#include "onnx/import.h"
#include "qnn/client/status.h"

namespace hb {
namespace {

void WarnIfLeaking(int live, const Logger& log) {
  constexpr int kSuspicious = 50;
  static std::atomic<bool> has_warned;
  if (live < kSuspicious || has_warned.exchange(true)) return;
  log.Warn(
      "{} sessions are alive, so they look leaked. Each holds memory on the NPU, and running out gives QNN errors "
      "1002, "
      "1100 or 6001. In C++, release() on a smart pointer or an Ort::Session does not destroy the session: use "
      "reset(), "
      "or let it go out of scope.",
      live);
}

// ONNX Runtime replaces a function that nobody takes with its body, and then offers the graph again.
bool MayBeInlined(const onnx::Node& node) {
  const bool has_kernels = node.domain == "com.microsoft" || node.domain == "ai.onnx.ml";
  return !node.importer && !has_kernels && onnx::WhyLeftOut(onnx::QualifiedName(node)).empty();
}

bool IsQuantised(const onnx::Model& model) {
  return std::ranges::any_of(model.main.nodes,
                             [](const onnx::Node& node) { return node.op.find("Linear") != std::string::npos; });
}

}  // namespace

Session::Session(const Entries& entries, const std::vector<std::string>& prefixes, std::string hint, Logger log,
                 OpenOnOrt open_on_ort)
    : log_(std::move(log)), open_on_ort_(std::move(open_on_ort)), hint_(std::move(hint)) {
  WarnIfLeaking(++qnn::live_sessions, log_);
  try {
    options_ = ParseOptions(entries, prefixes, log_);
  } catch (...) {
    Remember(std::current_exception());
  }
}

Session::~Session() { --qnn::live_sessions; }

void Session::Remember(std::exception_ptr failure) {
  if (!failure_) failure_ = std::move(failure);
}

void Session::Start(const onnx::Model& model) {
  if (failure_) std::rethrow_exception(failure_);
  if (setup_) return;
  const std::string_view of_contexts = BackendOfContexts(model);
  setup_ = std::make_unique<Setup>(*options_, of_contexts.empty() ? hint_ : of_contexts, log_);
  options_.reset();
}

bool Session::TakesBodyApart(size_t node_count) const {
  constexpr size_t kLargeBody = 64;
  if (failure_ || node_count < kLargeBody) return false;
  const Options& options = setup_ ? setup_->options : *options_;
  return !options.disable_cpu_ep_fallback && !options.context_enable;
}

std::vector<std::vector<int>> Session::Claim(const onnx::Model& model, Refusals fixed, bool is_body) {
  refusal_ = nullptr;
  const auto first_free =
      std::ranges::find_if(fixed, [](const std::string& reason) { return reason != kPlacedAlready; });
  if (first_free == fixed.end() && !fixed.empty()) return {};
  const int error_carrier = static_cast<int>(first_free - fixed.begin());
  Start(model);
  const Options& options = setup_->options;
  const bool is_compiled = !BackendOfContexts(model).empty();
  std::vector<Sizes> declared;
  if (is_compiled && !(options.shapes + options.shape_buckets).empty()) {
    setup_->WarnOnce("shapes and shape_buckets have no effect on a context model, which keeps those it was made with.");
  } else if (!is_body && !is_compiled) {
    buckets_ = ParseBuckets(options, model);
    declared = DeclaredSizes(options, model, log_);
  }
  const Partitioning partitioning = PartitionGraph(model, declared, *setup_, std::move(fixed));
  NoteBoundaryValues(model, declared, partitioning, is_body);
  setup_->report.AddPartitioning(model, partitioning);
  setup_->report.Write();
  try {
    EnforceFallbackPolicy(model, partitioning, is_body);
  } catch (const Error&) {
    if (model.main.nodes.empty()) throw;
    refusal_ = std::current_exception();
    return {{error_carrier}};
  }
  return partitioning.groups;
}

void Session::NoteBoundaryValues(const onnx::Model& model, const std::vector<Sizes>& declared,
                                 const Partitioning& partitioning, bool is_body) {
  std::vector<int> ids, seen_in(model.values.size(), -1);
  for (int group = 0; group < partitioning.groups.size(); ++group) {
    for (const int index : partitioning.groups[group]) {
      const onnx::Node& node = model.main.nodes[index];
      for (const int id : OperandsOf(node)) {
        if (std::exchange(seen_in[id], group) != group && !model.values[id].constant) ids.push_back(id);
      }
      for (const int id : node.outputs) {
        if (id >= 0) seen_in[id] = group;
      }
    }
  }
  const std::vector<bool> follows = FollowsFromShapes(model, partitioning.refusals);
  boundary_values_.clear();
  const std::set<int> checked(model.main.inputs.begin(), is_body ? model.main.inputs.begin() : model.main.inputs.end());
  for (const int id : ids) {
    const bool is_fixed = checked.contains(id) && onnx::StaticType(model.values[id]);
    boundary_values_[model.values[id].name] = {follows[id], is_fixed,
                                               std::vector<std::optional<InputSpec>>(declared.size())};
  }
  for (size_t set = 0; set < declared.size(); ++set) {
    std::vector<std::optional<InputSpec>> samples =
        InferAt(model, declared[set], setup_->target().dialect(), partitioning.refusals, ids);
    for (size_t i = 0; i < ids.size(); ++i)
      boundary_values_[model.values[ids[i]].name].samples[set] = std::move(samples[i]);
  }
}

void Session::EnforceFallbackPolicy(const onnx::Model& model, const Partitioning& partitioning, bool is_body) {
  const Options& options = setup_->options;
  const std::string target = setup_->target().Describe(), reason = CommonestReason(model, partitioning.refusals);
  size_t taken = compiled_nodes_, left = 0, inlinable = 0;
  for (const std::vector<int>& group : partitioning.groups) taken += group.size();
  for (size_t index = 0; index < partitioning.refusals.size(); ++index) {
    const std::string& refusal = partitioning.refusals[index];
    left += !refusal.empty() && refusal != kPlacedAlready;
    inlinable += !refusal.empty() && refusal != kPlacedAlready && MayBeInlined(model.main.nodes[index]);
  }
  const bool is_final = left > inlinable;
  if (options.disable_cpu_ep_fallback && is_final) {
    Fail(
        "CPU fallback is disabled, and {} cannot run {} of {} nodes: {}. Allow the fallback, or see `hexbridge check`.",
        target, left, taken + left, ListRefusals(model, partitioning.refusals));
  }
  if (reason.find(kNoHalfFloats) != std::string::npos && !IsQuantised(model) &&
      !(options.backend_type + options.backend_path).empty()) {
    Fail("This float model cannot run on {}: {}.", target, reason);
  }
  if (options.context_enable && taken == 0 && inlinable == 0 && !is_body) {
    Fail("No context model can be written, because {} takes no node. The commonest reason: {}.", target,
         reason.empty() ? "there is none to take" : reason);
  }
  const std::lock_guard lock(summary_mutex_);
  summary_.clear();
  if (reason.empty() && (taken > 0 || left == 0)) return;
  summary_ = fmt::format(
      "{} of {} nodes run on {}, in {} partitions; {} stay with ONNX Runtime. The commonest reason: {}. `hexbridge "
      "check` lists them all.",
      taken, taken + left, target, partitions_.size() + partitioning.groups.size(), left,
      reason.empty() ? kOffloaded : reason);
  if (taken == 0 && setup_->profile.level != qnn::Profiling::kOff) {
    summary_ += fmt::format(" Nothing runs on this provider, which is why the profile {} is empty.",
                            TextOf(setup_->profile.path));
  }
  // Only the first run proves that no further offer will come. Without fallback there may be no run.
  const bool waits = is_body || (inlinable > 0 && !options.disable_cpu_ep_fallback);
  if (!waits) log_.Warn("{}", std::exchange(summary_, {}));
}

void Session::LogSummary() {
  const std::lock_guard lock(summary_mutex_);
  if (!summary_.empty()) log_.Warn("{}", std::exchange(summary_, {}));
}

bool Session::SurvivedForks() const {
  if (!origin_.IsInherited()) return true;
  return !origin_.WasForkedInCall() && (!setup_ || setup_->target().backend->kind == kOwnCpu);
}

void Session::ExpectUsable() const {
  if (failure_) std::rethrow_exception(failure_);
  if (SurvivedForks()) return;
  Fail("This session was created before the process forked, and {}. {}",
       origin_.WasForkedInCall() ? "another thread was using a session at that moment"
                                 : setup_->target().Describe() + " does not work in a fork",
       qnn::kForkAdvice);
}

void Session::BeginRun(const RunOptions& run) {
  ExpectUsable();
  LogSummary();
  if (setup_) setup_->device.BeginRun(run);
}

void Session::EndRun(const RunOptions& run) {
  if (setup_ && SurvivedForks()) setup_->device.EndRun(run);
}

void Session::Change(const Entries& dynamic_options) {
  ExpectUsable();
  const RunOptions parsed = ParseDynamicOptions(dynamic_options, log_);
  if (setup_) setup_->device.Change(parsed);
}

std::string Session::CompatibilityInfo() const { return setup_ ? hb::CompatibilityInfo(*setup_) : ""; }

}  // namespace hb
