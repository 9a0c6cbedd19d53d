#include "verify/checked_graph.h"

#include <cstring>

#include "base/pages.h"

namespace hb {
namespace {

// The caller's outputs. ONNX Runtime allocates each once, although a run may be tried in two ways.
class OutputsOnce {
 public:
  explicit OutputsOnce(const RunArgs& args) : args_(args) {}

  void* operator()(size_t index, const TensorType& type) {
    const auto [entry, is_new] = made.try_emplace(index, type, nullptr);
    if (is_new) entry->second.second = args_.output(index, {type.dtype, type.shape});
    return entry->second.second;
  }

  std::map<size_t, std::pair<TensorType, void*>> made;

 private:
  const RunArgs& args_;
};

}  // namespace

CheckedGraph::CheckedGraph(GraphSource source, Verdicts verdicts, ExecutablePtr executable,
                           std::function<ExecutablePtr()> build_on_cpu, CheckListener listener)
    : source_(std::move(source)),
      build_on_cpu_(std::move(build_on_cpu)),
      listener_(std::move(listener)),
      verdicts_(std::move(verdicts)),
      executable_(std::move(executable)),
      sampler_(verdicts_.sample_gap) {}

CheckedGraph::Route CheckedGraph::Choose(std::span<const InputTensor> inputs, std::span<const ValueRange> ranges,
                                         const InputLevels& levels, bool counts) {
  // The CPU's copy of the weights is freed once it has not been needed for this many runs.
  constexpr int kIdleRuns = 32;
  const std::lock_guard lock(mutex_);
  if (executable_->work().on_backend.total() == 0) return {executable_};
  for (const Diversion& diversion : verdicts_.diversions) {
    if (!diversion.levels.empty() && AreAlike(diversion.levels, levels)) return {nullptr, diversion.cause};
  }
  if (const std::optional<GuardTripped> tripped = executable_->CheckInputs(inputs, ranges))
    return {nullptr, DiversionFor(*tripped)};
  if (on_cpu_ && ++runs_since_cpu_ > kIdleRuns) on_cpu_ = nullptr;
  for (const StateLink& link : feedback_.LinksTo(inputs)) has_new_links_ |= verdicts_.links.insert(link).second;
  if (is_suspect_ || has_new_links_ || !verdicts_.coverage.Covers(levels)) return {};
  return counts && sampler_.PicksNext() ? Route() : Route{executable_};
}

std::optional<NamedHostPart> CheckedGraph::DiversionFor(const GuardTripped& tripped) const {
  for (const Diversion& diversion : verdicts_.diversions) {
    if (diversion.guard == tripped.what_tripped && diversion.is_for_finite == std::isfinite(tripped.value))
      return diversion.cause;
  }
  return std::nullopt;
}

void CheckedGraph::RunOnCpu(const RunArgs& args, const NamedHostPart& cause) {
  listener_.diverted(cause);
  std::unique_lock lock(mutex_);
  runs_since_cpu_ = 0;
  if (!on_cpu_) on_cpu_ = build_on_cpu_();
  const ExecutablePtr on_cpu = on_cpu_;
  lock.unlock();
  on_cpu->Run(args);
  listener_.ran(on_cpu->work());
}

// Returns false if the run must be compared.
bool CheckedGraph::Follow(const Route& route, const RunArgs& args) {
  std::optional<NamedHostPart> diversion = route.diversion;
  try {
    if (route.executable) {
      route.executable->Run(args);
      listener_.ran(route.executable->work());
      return true;
    }
  } catch (const GuardTripped& tripped) {
    const std::lock_guard lock(mutex_);
    diversion = DiversionFor(tripped);
  }
  if (diversion) RunOnCpu(args, *diversion);
  return diversion.has_value();
}

void CheckedGraph::Compare(const RunArgs& args, const InputLevels& levels) {
  std::unique_lock lock(mutex_);
  Verdicts verdicts = verdicts_;
  ExecutablePtr executable = executable_;
  const RunWork work = executable->work();
  lock.unlock();

  const size_t known_diversions = verdicts.diversions.size();
  ReviewResult result;
  {
    Comparison comparison(source_.prepare(), args.inputs, source_.subgraph.name, args.pool);
    result = Review(source_, comparison, levels, args, verdicts, executable, [&] {
      const std::lock_guard suspecting(mutex_);
      is_suspect_ = true;
      if (source_.is_strict) verdicts_.coverage = {};
    });
  }
  if (verdicts.diversions.size() > known_diversions) listener_.diverted(verdicts.diversions.back().cause);

  lock.lock();
  // Other threads may have seen links meanwhile.
  has_new_links_ = verdicts_.links != verdicts.links;
  const std::set<StateLink> links = verdicts_.links;
  verdicts.sample_gap = sampler_.GapToResume();
  verdicts_ = verdicts;
  verdicts_.links = links;
  executable_.swap(executable);
  is_suspect_ = false;
  lock.unlock();
  listener_.learned(verdicts);

  // An output may be the buffer of an input, so the answer is written only now.
  for (const auto& [index, tensor] : result.answer) {
    void* output = args.output(index, tensor.type);
    if (!tensor.bytes.empty()) std::memcpy(output, tensor.bytes.data(), tensor.bytes.size());
  }
  listener_.ran({result.is_from_backend ? work.on_backend : Work(), work.all});
  executable = nullptr;
  result = {};
  ReleaseFreeMemory();
}

void CheckedGraph::Run(const RunArgs& given) {
  OutputsOnce outputs(given);
  std::vector<ValueRange> ranges(given.ranges.begin(), given.ranges.end());
  InputLevels levels;
  ranges.reserve(given.inputs.size());
  levels.reserve(given.inputs.size());
  for (const auto& [dtype, shape, data] : given.inputs) {
    if (given.ranges.empty()) ranges.push_back(ScanRange(dtype, data, Product({shape.begin(), shape.end()})));
    levels.emplace_back(ranges[levels.size()], IsFloat(dtype));
  }
  const RunArgs args{given.inputs, std::ref(outputs), given.pool, ranges};

  const Route route = Choose(args.inputs, ranges, levels, true);
  if (!Follow(route, args)) {
    // A thread that has had to wait may find that another has compared such inputs.
    std::unique_lock slow(slow_mutex_, std::try_to_lock);
    const bool waits = !slow;
    if (waits) slow.lock();
    if (!waits || !Follow(Choose(args.inputs, ranges, levels, false), args)) Compare(args, levels);
  }

  const std::lock_guard lock(mutex_);
  for (const auto& [index, output] : outputs.made) feedback_.NoteOutput(index, output.first, output.second);
}

}  // namespace hb
