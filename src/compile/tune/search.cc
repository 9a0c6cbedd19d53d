#include "compile/tune/search.h"

#include "compile/tune/cost.h"

namespace hb {
namespace {

using ConfigChange = std::function<void(TuningConfig&)>;

// The steps of the search, each of which changes one choice of the best config so far. Those that gain most often come
// first.
std::vector<ConfigChange> ConfigChanges(bool may_change_level) {
  const auto grid = [](TokenGrid shape) -> ConfigChange {
    return [shape](TuningConfig& config) { config.token_grid = shape; };
  };
  const auto toggle = [](std::string_view name) -> ConfigChange {
    return [name](TuningConfig& config) {
      if (!config.without.erase(std::string(name))) config.without.emplace(name);
    };
  };
  const auto settings = [](int32_t level, int32_t preset) -> ConfigChange {
    return [=](TuningConfig& config) { std::tie(config.level, config.preset) = std::pair(level, preset); };
  };
  std::vector<ConfigChange> moves{[](TuningConfig& config) { config = {.npu_rewrites = false}; },
                                  grid(TokenGrid::kTall), grid(TokenGrid::kWide), grid(TokenGrid::kUsual)};
  for (const int32_t preset : {6, 0, 1, 2, 3}) moves.push_back(settings(0, preset));
  if (may_change_level) moves.push_back(settings(2, -1));
  for (const std::string_view name : NpuRewriteNames()) moves.push_back(toggle(name));
  // HTP's compiler fails on the presets that this list leaves out.
  for (const int32_t preset : {4, 5, 8, 13, 15, 16, 17, 19, 20, 21, 22, 23, -1}) moves.push_back(settings(0, preset));
  return moves;
}

// Identifies a graph by its operators, types and compiler settings. The values of weights hardly change what it costs,
// so they are left out, and a model that is trained further keeps its tuning.
Digest Fingerprint(const LoweredGraph& lowered) {
  std::string text = fmt::format("{} {} {} {}", lowered.compiler.vtcm_mb, lowered.compiler.optimization_level,
                                 lowered.compiler.cores, lowered.compiler.preset);
  for (Value step : lowered.nodes) text += Signature(step);
  return Hash(text);
}

std::string LabelOf(const LoweredGraph& lowered, const Target& target) {
  return fmt::format("tuning of {} at {} for {}", lowered.subgraph->name,
                     DescribeShapes(lowered.subgraph->input_names, lowered.inputs), target.chip.Describe());
}

class TuningSearch {
 public:
  TuningSearch(const LoweredGraph& usual, const Target& target, const Toolchain& toolchain, Tuning& tuning,
               double budget_s)
      : usual_(usual), target_(target), toolchain_(toolchain), tuning_(tuning), budget_s_(budget_s) {}

  void Run() {
    if (tuning_.trials.empty()) Begin();
    const bool may_change_level = !toolchain_.settings.is_level_given;
    for (size_t known = 0; std::exchange(known, tuning_.trials.size()) < tuning_.trials.size();) {
      for (const ConfigChange& move : ConfigChanges(may_change_level)) {
        // If the graph without NPU rewrites leads, the default with this one change may still beat it, so both are
        // tried.
        for (TuningConfig config : {tuning_.chosen, tuning_.chosen.npu_rewrites ? tuning_.chosen : TuningConfig()}) {
          move(config);
          if (!Try(config)) return;
        }
        // If the graph has no cost either with or without the NPU rewrites, there is nothing to compare with.
        if (Best().cost == 0) break;
      }
    }
    tuning_.is_complete = true;
  }

 private:
  const Trial& Best() const { return *std::ranges::find(tuning_.trials, tuning_.chosen, &Trial::config); }
  double Left() const { return budget_s_ - SecondsSince(start_); }

  // The default is measured whatever that takes, since nothing can be compared without it.
  void Begin() {
    tuning_ = Tuning();
    tuning_.is_timed = IsPresent(target_);
    tuning_.proxy_soc = tuning_.is_timed ? 0 : ProxySocFor(target_.chip);
    if (tuning_.proxy_soc) {
      toolchain_.diagnostics.WarnOnce(
          fmt::format("The compiler estimates no cycles for {}, so tuning uses those of SoC {} instead.",
                      target_.chip.Describe(), tuning_.proxy_soc));
    }
    Record(MeasureCost(toolchain_, usual_, target_, tuning_, toolchain_.settings.compile_timeout_s), usual_);
  }

  // False when time is up.
  bool Try(const TuningConfig& config) {
    if (std::ranges::count(tuning_.trials, config, &Trial::config) > 0) return true;
    // Time is kept back for compiling the winner.
    const double usual_s = Best().seconds, limit_s = Left() - usual_s;
    if (limit_s < usual_s) return false;
    const LoweredGraph lowered = toolchain_.Lower(*usual_.subgraph, usual_.inputs, target_, config);
    if (config.preset >= 0 && lowered.compiler.optimization_level != 3) return true;
    if (std::ranges::count(tuning_.trials, Fingerprint(lowered), &Trial::fingerprint) > 0) return true;
    const double timeout_s = toolchain_.settings.compile_timeout_s;
    Trial trial =
        MeasureCost(toolchain_, lowered, target_, tuning_, timeout_s > 0 ? std::min(timeout_s, limit_s) : limit_s);
    if (trial.cost == 0 && trial.seconds >= limit_s) return false;
    if (trial.refusal.empty()) trial.refusal = WhyUntrusted(trial, lowered);
    // A timing must win by more than its noise.
    const double margin = tuning_.is_timed ? 0.98 : 1;
    if (trial.refusal.empty() && (Best().cost == 0 || trial.cost < Best().cost * margin)) tuning_.chosen = config;
    Record(std::move(trial), lowered);
    return true;
  }

  // A low estimate may only mean that the compiler cannot estimate this graph. Empty if the trial can be believed.
  std::string WhyUntrusted(const Trial& trial, const LoweredGraph& lowered) const {
    constexpr double kWidestSpread = 2;
    const auto first = std::ranges::find(tuning_.trials, "", &Trial::refusal);
    const Trial& usual = first == tuning_.trials.end() ? trial : *first;
    if (lowered.refusals.size() > usual_.refusals.size()) return "it leaves more operators to the CPU";
    if (trial.unpriced > usual.unpriced) return fmt::format("{} of its operators have no price", trial.unpriced);
    if (trial.spread <= std::max(kWidestSpread, usual.spread)) return "";
    return fmt::format("its estimate may be {:.1f} times too low", trial.spread);
  }

  void Record(Trial trial, const LoweredGraph& lowered) {
    trial.fingerprint = Fingerprint(lowered);
    tuning_.trials.push_back(trial);
    if (!toolchain_.diagnostics.reports_progress()) return;
    const std::string result = !trial.refusal.empty() ? "refused, as " + trial.refusal
                               : tuning_.is_timed     ? fmt::format("{:.0f} us", trial.cost)
                                                      : fmt::format("{:.0f} estimated cycles", trial.cost);
    toolchain_.diagnostics.log.Warn("Tuning {}, {:.0f} s left: {}: {}.", usual_.subgraph->name, std::max(Left(), 0.0),
                                    trial.config.Describe(), result);
  }

  const LoweredGraph& usual_;
  const Target& target_;
  const Toolchain& toolchain_;
  Tuning& tuning_;
  const double budget_s_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace

double TuningBudget::Next() {
  const double left = seconds_ - SecondsSince(start_);
  return seconds_ > 0 ? std::max(left, 1e-3) / static_cast<double>(graphs_--) : 0;
}

LoweredGraph LowerTuned(const Toolchain& toolchain, const Subgraph& subgraph, InputSpecs inputs, const Target& target,
                        double budget_s) {
  LoweredGraph lowered = toolchain.Lower(subgraph, std::move(inputs), target, {});
  if (!target.is_tunable || BackendNodes(lowered).size() == lowered.refusals.size()) return lowered;
  const Digest key = lowered.tuning_key =
      Hash(fmt::format("tuning {} {} {} {}", HEXBRIDGE_VERSION, target.backend->build_id, target.chip.soc_model,
                       Fingerprint(lowered).Hex()));
  std::optional<Tuning> tuning = ReadTuning(toolchain.cache, key);
  // Budgets are compared as the user gave them, since a graph's share of one varies from run to run.
  if (budget_s > 0 && (!tuning || (!tuning->is_complete && tuning->budget_s < toolchain.settings.tune_s))) {
    if (!tuning) tuning.emplace();
    TuningSearch(lowered, target, toolchain, *tuning, budget_s).Run();
    tuning->budget_s = toolchain.settings.tune_s;
    tuning->from_cache = false;
    WriteTuning(toolchain.cache, key, LabelOf(lowered, target), *tuning);
  }
  if (!tuning) return lowered;
  if (tuning->chosen != TuningConfig())
    lowered = toolchain.Lower(subgraph, std::move(lowered.inputs), target, tuning->chosen);
  if (tuning->trials.empty()) {
    toolchain.diagnostics.WarnOnce(
        fmt::format("{} goes without the NPU rewrites, as the cache says that it failed with them.", subgraph.name));
  }
  lowered.tuning_key = key;
  lowered.tuning = std::move(tuning);
  return lowered;
}

LoweredGraph LowerAfterFailure(const Toolchain& toolchain, const LoweredGraph& failed, const Target& target,
                               const CompileFailure& failure) {
  LoweredGraph lowered =
      toolchain.Lower(*failed.subgraph, failed.inputs, target, {.npu_rewrites = false}, failed.placement);
  lowered.graph_name = failed.graph_name;
  lowered.tuning = {.chosen = lowered.config, .is_complete = true};
  if (!failure.timed_out() && failed.is_adapted && failed.placement == Placement())
    WriteTuning(toolchain.cache, failed.tuning_key, LabelOf(lowered, target), *lowered.tuning);
  return lowered;
}

}  // namespace hb
