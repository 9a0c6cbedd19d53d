#include "compile/bisect.h"

#include "ir/ops.h"

namespace hb {
namespace {

class Bisection {
 public:
  Bisection(const Toolchain& toolchain, const Target& target, const LoweredGraph& lowered,
            const CompileFailure& failure)
      : toolchain_(toolchain), target_(target), lowered_(lowered), failure_(failure) {}

  // Appends segments that cover [begin, end), which fails as a whole.
  void Split(size_t begin, size_t end, const CompileFailure& failure, std::vector<Segment>& segments) {
    if (end - begin == 1) return segments.push_back({begin, end, Refusal{failure.kind, failure.what()}});
    const size_t middle = (begin + end) / 2;
    for (const auto& [first, last] : {std::pair(begin, middle), std::pair(middle, end)}) {
      const std::optional<CompileFailure> why = Try(first, last);
      if (why) {
        Split(first, last, *why, segments);
      } else {
        segments.push_back({first, last});
      }
    }
    if (failure.timed_out() && !Try(begin, middle) && !Try(middle, end)) {
      GiveUp("Its parts compile in time, so no node is to blame.");
    }
  }

  // Halving leaves more segments than are needed. This joins neighbours wherever they compile together: a whole run of
  // them at once, else one by one.
  std::vector<Segment> Join(const std::vector<Segment>& segments) {
    std::vector<Segment> joined;
    for (size_t i = 0, next = 0; i < segments.size(); i = next) {
      for (next = i + 1; next < segments.size() && !segments[i].is_on_cpu() && !segments[next].is_on_cpu();) ++next;
      joined.push_back(segments[i]);
      const bool is_whole = next == i + 1 || !Try(segments[i].begin, segments[next - 1].end);
      for (size_t j = i + 1; j < next; ++j) {
        if (is_whole || !Try(joined.back().begin, segments[j].end)) {
          joined.back().end = segments[j].end;
        } else {
          joined.push_back(segments[j]);
        }
      }
    }
    return joined;
  }

  // Why the nodes do not compile, if they do not.
  std::optional<CompileFailure> Try(size_t begin, size_t end) {
    const auto [known, is_new] = verdicts_.try_emplace({begin, end});
    if (!is_new) return known->second;
    const StagedProgram staged = SplitGraph(lowered_, {{begin, end}});
    return known->second = Attempt(staged.graphs[0], staged.program.stages[0].largest_tensors);
  }

  // Takes it as known that the nodes fail together.
  void Assume(size_t begin, size_t end) { verdicts_[{begin, end}] = failure_; }

  // A broken installation fails on everything, and must not be taken for a fault of each node in turn.
  void ExpectWorkingCompiler() {
    StageGraph probe{std::make_unique<Graph>(), {"probe", {"x"}, {"y"}}, target_.compiler};
    Value x = probe.graph->Input(0, {Element{DType::kUInt8, PerTensor(1, 128)}, {1, 2, 2, 8}});
    probe.graph->outputs = {Make(Op::kRelu, {x}, {}, x.type().element())};
    if (Attempt(probe, "")) GiveUp("It fails on a graph of one operator too, so no node is to blame.");
  }

 private:
  std::optional<CompileFailure> Attempt(const StageGraph& graph, const std::string& largest_tensors) {
    // A failure that only waits for the time limit costs far more than one that is reported.
    constexpr int kPatience = 1024, kCostOfTimeout = 32;
    try {
      toolchain_.Compile({target_, toolchain_.device.SettingsFor(target_), qnn::Profiling::kOff, {&graph}},
                         {"a part of " + lowered_.subgraph->name, largest_tensors});
      return std::nullopt;
    } catch (const CompileFailure& failure) {
      spent_ += failure.timed_out() ? kCostOfTimeout : 1;
      if (spent_ > kPatience) GiveUp("So many of its parts fail that the search for the nodes at fault was given up.");
      return failure;
    }
  }

  [[noreturn]] void GiveUp(std::string_view why) const {
    Fail("Compiling {} for {} failed. {} {} Run `hexbridge doctor`, or use backend_type=cpu.", lowered_.subgraph->name,
         target_.Describe(), failure_.what(), why);
  }

  const Toolchain& toolchain_;
  const Target& target_;
  const LoweredGraph& lowered_;
  const CompileFailure& failure_;
  std::map<std::pair<size_t, size_t>, std::optional<CompileFailure>> verdicts_;
  int spent_ = 0;
};

}  // namespace

std::vector<Segment> Bisect(const Toolchain& toolchain, const Target& target, const LoweredGraph& lowered,
                            const std::vector<Segment>& segments, const CompileFailure& failure,
                            size_t graphs_in_request) {
  Bisection bisection(toolchain, target, lowered, failure);
  std::vector<Segment> found;
  for (const Segment& segment : segments) {
    if (graphs_in_request == 1 && !segment.is_on_cpu()) bisection.Assume(segment.begin, segment.end);
    const std::optional<CompileFailure> why =
        !segment.is_on_cpu() ? bisection.Try(segment.begin, segment.end) : std::nullopt;
    if (why) {
      bisection.ExpectWorkingCompiler();
      // The given segments stay apart, since they were cut for a reason.
      std::vector<Segment> parts;
      bisection.Split(segment.begin, segment.end, *why, parts);
      for (Segment& part : bisection.Join(parts)) found.push_back(std::move(part));
    } else {
      found.push_back(segment);
    }
  }
  return found;
}

}  // namespace hb
