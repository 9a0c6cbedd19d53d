#include "compile/tune/search.h"

#include "compile/tune/cost.h"
#include "session/setup.h"

namespace hb {
namespace {

using ConfigChange = std::function<void(TuningConfig&)>;

// Each changes one choice of the best recipe so far. Those that gain most often come first.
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
  for (const int32_t preset : {6, 1, 2, 3}) moves.push_back(settings(0, preset));
  if (may_change_level) moves.push_back(settings(2, -1));
  for (const std::string_view name : NpuRewriteNames()) moves.push_back(toggle(name));
  // The compiler fails on the numbers that are left out.
  for (const int32_t preset : {4, 5, 8, 13, 15, 16, 17, 19, 20, 21, 22, 23, -1}) moves.push_back(settings(0, preset));
  return moves;
}

// Values of weights hardly change what a graph costs, so a model that is trained further keeps its choice.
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
  TuningSearch(const LoweredGraph& usual, const Target& target, Setup& setup, Tuning& tuning, double budget_s)
      : usual_(usual), target_(target), setup_(setup), tuning_(tuning), budget_s_(budget_s) {}

  void Run() {
    if (tuning_.trials.empty()) Begin();
    const bool may_change_level = setup_.options.htp_graph_finalization_optimization_mode == 0;
    for (size_t known = 0; std::exchange(known, tuning_.trials.size()) < tuning_.trials.size();) {
      for (const ConfigChange& move : ConfigChanges(may_change_level)) {
        // While the untouched graph leads, another layout or one rewrite less may still beat it.
        for (TuningConfig config : {tuning_.chosen, tuning_.chosen.npu_rewrites ? tuning_.chosen : TuningConfig()}) {
          move(config);
          if (!Try(config)) return;
        }
        // Neither the default nor the untouched graph has a price.
        if (Best().cost == 0) break;
      }
    }
    tuning_.is_complete = true;
  }

 private:
  const Trial& Best() const { return *std::ranges::find(tuning_.trials, tuning_.chosen, &Trial::config); }
  double Left() const { return budget_s_ - SecondsSince(start_); }

  // The default is priced whatever that takes, since nothing can be compared without it.
  void Begin() {
    tuning_ = Tuning();
    tuning_.is_timed = CanTime(target_, setup_);
    tuning_.proxy_soc = tuning_.is_timed ? 0 : ProxySocFor(target_.chip);
    if (tuning_.proxy_soc) {
      setup_.WarnOnce(fmt::format("The compiler estimates no cycles for {}, so tuning uses those of SoC {} instead.",
                                  target_.chip.Describe(), tuning_.proxy_soc));
    }
    Record(MeasureCost(usual_, target_, setup_, tuning_, setup_.options.compile_timeout_s), usual_);
  }

  // False when time is up.
  bool Try(const TuningConfig& config) {
    if (std::ranges::count(tuning_.trials, config, &Trial::config) > 0) return true;
    // Time is kept back for compiling the winner.
    const double usual_s = Best().seconds, limit_s = Left() - usual_s;
    if (limit_s < usual_s) return false;
    const LoweredGraph lowered = LowerSubgraph(*usual_.subgraph, usual_.inputs, target_, setup_, config);
    if (config.preset >= 0 && lowered.compiler.optimization_level != 3) return true;
    if (std::ranges::count(tuning_.trials, Fingerprint(lowered), &Trial::fingerprint) > 0) return true;
    const double timeout_s = setup_.options.compile_timeout_s;
    Trial trial =
        MeasureCost(lowered, target_, setup_, tuning_, timeout_s > 0 ? std::min(timeout_s, limit_s) : limit_s);
    if (trial.cost == 0 && trial.seconds >= limit_s) return false;
    if (trial.refusal.empty()) trial.refusal = WhyUntrusted(trial, lowered);
    // A timing must win by more than its noise.
    const double margin = tuning_.is_timed ? 0.98 : 1;
    if (trial.refusal.empty() && (Best().cost == 0 || trial.cost < Best().cost * margin)) tuning_.chosen = config;
    Record(std::move(trial), lowered);
    return true;
  }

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
    if (setup_.options.progress_after_s == 0) return;
    const std::string result = !trial.refusal.empty() ? "refused, as " + trial.refusal
                               : tuning_.is_timed     ? fmt::format("{:.0f} us", trial.cost)
                                                      : fmt::format("{:.0f} estimated cycles", trial.cost);
    setup_.log.Warn("Tuning {}, {:.0f} s left: {}: {}.", usual_.subgraph->name, std::max(Left(), 0.0),
                    trial.config.Describe(), result);
  }

  const LoweredGraph& usual_;
  const Target& target_;
  Setup& setup_;
  Tuning& tuning_;
  const double budget_s_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace

TuningBudget::TuningBudget(Setup& setup, const std::vector<std::vector<InputSpecs>>& declared)
    : seconds_(setup.target().backend->kind == kHtp ? setup.options.tune_s : 0) {
  for (const std::vector<InputSpecs>& sets : declared) {
    graphs_ += sets.size() * setup.targets.size();
    if (sets.empty() && seconds_ > 0) {
      setup.WarnOnce(
          "tune_s has no effect on a graph whose shapes are open. The option shapes names those to tune for.");
    }
  }
}

double TuningBudget::Next() {
  const double left = seconds_ - SecondsSince(start_);
  return seconds_ > 0 ? std::max(left, 1e-3) / static_cast<double>(graphs_--) : 0;
}

LoweredGraph LowerTuned(const Subgraph& subgraph, InputSpecs inputs, const Target& target, Setup& setup,
                        double budget_s) {
  LoweredGraph lowered = LowerSubgraph(subgraph, std::move(inputs), target, setup, {});
  if (target.backend->kind != kHtp || lowered.nodes.size() == lowered.refusals.size()) return lowered;
  const Digest key = lowered.tuning_key =
      Hash(fmt::format("tuning {} {} {} {}", HEXBRIDGE_VERSION, target.backend->build_id, target.chip.soc_model,
                       Fingerprint(lowered).Hex()));
  std::optional<Tuning> tuning = ReadTuning(setup.cache, key);
  // Budgets are compared as the user gave them, since a graph's share of one varies from run to run.
  if (budget_s > 0 && (!tuning || (!tuning->is_complete && tuning->budget_s < setup.options.tune_s))) {
    if (!tuning) tuning.emplace();
    TuningSearch(lowered, target, setup, *tuning, budget_s).Run();
    tuning->budget_s = setup.options.tune_s;
    tuning->from_cache = false;
    WriteTuning(setup.cache, key, LabelOf(lowered, target), *tuning);
  }
  if (!tuning) return lowered;
  if (tuning->chosen != TuningConfig())
    lowered = LowerSubgraph(subgraph, std::move(lowered.inputs), target, setup, tuning->chosen);
  if (tuning->trials.empty()) {
    setup.WarnOnce(
        fmt::format("{} goes without the NPU rewrites, as the cache says that it failed with them.", subgraph.name));
  }
  lowered.tuning_key = key;
  lowered.tuning = std::move(tuning);
  return lowered;
}

LoweredGraph LowerPlain(const LoweredGraph& failed, const Target& target, Setup& setup, bool remember) {
  LoweredGraph lowered = LowerSubgraph(*failed.subgraph, failed.inputs, target, setup, {.npu_rewrites = false});
  lowered.graph_name = failed.graph_name;
  lowered.tuning = {.chosen = lowered.config, .is_complete = true};
  if (remember && failed.is_adapted)
    WriteTuning(setup.cache, failed.tuning_key, LabelOf(lowered, target), *lowered.tuning);
  return lowered;
}

}  // namespace hb
