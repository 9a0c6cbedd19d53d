// The session apart from Compile: its life, partitioning, and the calls around a run.
#include "session/session.h"

#include "ep_context/compatibility.h"
#include "onnx/ep_context_node.h"
#include "partition/ahead.h"
#include "qnn/client/status.h"
#include "session/fallback_policy.h"

namespace hb {
namespace {

void WarnIfLeaking(int live, const Logger& log) {
  constexpr int kSuspicious = 50;
  static std::atomic<bool> has_warned;
  if (live < kSuspicious || has_warned.exchange(true)) return;
  log.Warn(
      "{} sessions are alive, so they look leaked. Each holds memory on the NPU, and running out gives QNN errors "
      "1002, 1100 or 6001. In C++, release() on a smart pointer or an Ort::Session does not destroy the session: use "
      "reset(), or let it go out of scope.",
      live);
}

}  // namespace

Session::Session(const Entries& entries, const std::vector<std::string>& prefixes, std::string hint, Logger log,
                 OpenOnOrt open_on_ort)
    : deferred_log_(std::move(log)), open_on_ort_(std::move(open_on_ort)), hint_(std::move(hint)) {
  WarnIfLeaking(++qnn::live_sessions, log_);
  try {
    options_ = ParseOptions(entries, prefixes, log_);
    decoder_sizes_ = decoder::ParseCapacities(options_.decoder_sizes);
  } catch (...) {
    Remember(std::current_exception());
  }
}

Session::~Session() {
  background_.Stop();
  --qnn::live_sessions;
  if (parts_ && !origin_.IsInherited()) parts_->report.Finish();
}

void Session::Remember(std::exception_ptr failure) {
  if (!failure_) failure_ = std::move(failure);
}

Session::SessionParts::SessionParts(const Options& options, const std::string& model_name,
                                    const std::optional<Watcher>& watcher, std::vector<Target> targets,
                                    const Logger& log)
    : settings(ReadSettings(options, model_name, watcher.has_value(), targets[0], log)),
      diagnostics(log, options.progress_after_s),
      device(std::move(targets), options, diagnostics),
      compiler(settings.compile, device, diagnostics),
      report(options, model_name, watcher, device.target(), diagnostics),
      loader(compiler, report, settings, device, diagnostics) {}

void Session::NameModel(const Path& path) {
  model_name_ = path.empty() ? "a model in memory" : TextOf(std::filesystem::absolute(path));
}

bool Session::TakesBodyApart(size_t node_count) const {
  constexpr size_t kLargeBody = 64;
  if (failure_ || node_count < kLargeBody) return false;
  return !options_.disable_cpu_ep_fallback && !options_.context_enable;
}

std::vector<Sizes> Session::ReadDeclaredSizes(const onnx::Model& model, GraphKind kind) {
  const bool is_context_model = !onnx::BackendOfContexts(model).empty();
  if (is_context_model && !(options_.shapes + options_.shape_buckets).empty()) {
    parts_->diagnostics.WarnOnce(
        "shapes and shape_buckets have no effect on a context model, which keeps those it was made with.");
  }
  if (is_context_model || kind == GraphKind::kBody) return {};
  if (saves_decoders()) {
    if ((options_.shapes + options_.shape_buckets).empty()) return {};
    Fail<InvalidArgument>(
        "No context model can be written: give decoder_sizes, or shapes and shape_buckets, but not both.");
  }
  buckets_ = ParseBuckets(parts_->settings.partition, model);
  return DeclaredSizes(parts_->settings.partition, model, log_);
}

std::vector<std::vector<int>> Session::Claim(const onnx::Model& model, Refusals known, GraphKind kind) {
  policy_failure_ = nullptr;
  const auto first_free = std::ranges::find_if_not(
      known, [](const auto& refusal) { return IsRefusedAs(refusal, RefusalKind::kAlreadyAssigned); });
  if (first_free == known.end() && !known.empty()) {
    // An offer that ONNX Runtime makes only to decide on inlining is not followed by Compile.
    if (kind == GraphKind::kBody || !partitions_.empty() || !std::exchange(expects_nodes_, false)) return {};
    summary_.clear();
    if (parts_) parts_->report.ForgetPartitionings();
    log_.Warn(
        "No node runs on Hexbridge, because the providers that are listed before it took them all. Put "
        "QNNExecutionProvider first, or run the program with `hexbridge python --backend htp`.");
    return {};
  }
  const int error_carrier = static_cast<int>(first_free - known.begin());
  if (failure_) std::rethrow_exception(failure_);
  if (!parts_) {
    const std::string_view of_contexts = onnx::BackendOfContexts(model);
    parts_ = std::make_unique<SessionParts>(
        options_, model_name_, watcher_, OpenTargets(options_, of_contexts.empty() ? hint_ : of_contexts, log_), log_);
  }
  // ONNX Runtime offers the graph again after it inlines a function, but keeps the context nodes of only one Compile.
  if (options_.context_enable && !partitions_.empty()) {
    for (auto& refusal : known) {
      if (refusal) continue;
      refusal = {RefusalKind::kOther,
                 "it is part of a function that ONNX Runtime inlined too late for a context model"};
    }
  }
  const bool is_body = kind == GraphKind::kBody;
  const Device& device = parts_->device;
  const std::vector<Sizes> declared = ReadDeclaredSizes(model, kind);
  PartitionSettings settings = parts_->settings.partition;
  settings.is_for_body = is_body;
  Partitioning partitioning = PartitionGraph(model, declared.empty() ? Sizes() : declared[0], device.targets, settings,
                                             parts_->diagnostics, std::move(known));
  // ONNX Runtime checks the shapes of a model's inputs, but not those of a body's.
  boundary_ = BoundaryValues(model, partitioning, declared, is_body ? std::vector<int>() : model.main.inputs,
                             device.target().dialect());
  if (options_.context_enable && !saves_decoders()) {
    LeaveWhatIsNotKnownAhead(
        model, [&](const onnx::ValueInfo& value) { return boundary_.IsKnownAhead(value); }, partitioning);
  }
  expects_nodes_ = !partitioning.groups.empty();
  parts_->report.AddPartitioning(model, declared.empty() ? Sizes() : declared[0], partitioning, is_body);
  parts_->report.Write();
  try {
    FallbackSummary summary =
        EnforceFallbackPolicy({model, partitioning, is_body, compiled_nodes_, partitions_.size()}, options_, device);
    summary_ = std::move(summary.text);
    // Otherwise only the first run proves that no further offer will come.
    if (summary.is_final) LogSummary();
  } catch (const Error&) {
    if (model.main.nodes.empty()) throw;
    policy_failure_ = std::current_exception();
    return {{error_carrier}};
  }
  return partitioning.groups;
}

void Session::LogSummary() {
  const std::lock_guard lock(summary_mutex_);
  if (!summary_.empty()) log_.Warn("{}", std::exchange(summary_, {}));
}

bool Session::SurvivedForks() const {
  if (!origin_.IsInherited()) return true;
  return !origin_.WasForkedInCall() && (!parts_ || parts_->device.target().survives_fork);
}

void Session::ExpectUsable() const {
  if (failure_) std::rethrow_exception(failure_);
  if (SurvivedForks()) return;
  Fail("This session was created before the process forked, and {}. {}",
       origin_.WasForkedInCall() ? "another thread was using a session at that moment"
                                 : parts_->device.target().Describe() + " does not work in a fork",
       qnn::kForkAdvice);
}

void Session::BeginRun(const RunOptions& run) {
  ExpectUsable();
  LogSummary();
  deferred_log_.Flush();
  if (!parts_) return;
  WarnOfIdleDecoderSizes();
  parts_->device.power.BeginRun(run);
}

void Session::EndRun(const RunOptions& run) {
  if (parts_ && SurvivedForks()) parts_->device.power.EndRun(run);
}

void Session::Change(const Entries& dynamic_options) {
  ExpectUsable();
  const RunOptions parsed = ParseDynamicOptions(dynamic_options, log_);
  if (parts_) parts_->device.power.Change(parsed);
}

std::string Session::ReportText() {
  if (!parts_) return "";
  parts_->report.Finish();
  return parts_->report.Text();
}

std::string Session::CompatibilityInfo() const { return parts_ ? hb::CompatibilityInfo(parts_->device.targets) : ""; }

}  // namespace hb
