#include "verify/region.h"

#include <map>

#include "base/process.h"

namespace hb {
namespace {

// Starts with every suspect on the host, and gives halves back to the backend for as long as the graph stays right.
class RegionSearch {
 public:
  RegionSearch(const std::vector<int>& kinds, const SearchBudget& budget,
               const std::function<bool(const std::vector<bool>&)>& is_right)
      : kinds_(kinds), budget_(budget), is_right_(is_right), on_host_(kinds.size(), true) {}

  std::vector<bool> Run() {
    if (!kinds_.empty()) Narrow(0, kinds_.size());
    return on_host_;
  }

 private:
  bool Adopt(const std::vector<bool>& on_host) {
    if (on_host == on_host_) return true;
    if (trials_ >= budget_.trials || SecondsSince(start_) > budget_.seconds) return false;
    ++trials_;
    if (!is_right_(on_host)) return false;
    on_host_ = on_host;
    return true;
  }

  bool GiveBack(size_t begin, size_t end) {
    std::vector<bool> on_host = on_host_;
    for (size_t i = begin; i < end; ++i) on_host[i] = false;
    return Adopt(on_host);
  }

  // A fault that shows twice in one kind of node is likely to be in every layer, and finding each costs many trials.
  void TryKindAlone(size_t culprit) {
    std::vector<bool> on_host = on_host_;
    for (size_t i = culprit + 1; i < kinds_.size(); ++i) on_host[i] = on_host[i] && kinds_[i] == kinds_[culprit];
    is_done_ = Adopt(on_host);
  }

  // For suspects that cannot all be given back.
  void Narrow(size_t begin, size_t end) {
    if (end - begin == 1) {
      if (++culprits_[kinds_[begin]] == 2) TryKindAlone(begin);
      return;
    }
    const size_t middle = (begin + end) / 2;
    if (GiveBack(begin, middle)) return Narrow(middle, end);
    // Giving back the second half first keeps the result small if the budget ends early.
    const bool is_rest_clear = GiveBack(middle, end);
    Narrow(begin, middle);
    if (!is_rest_clear && !is_done_) Narrow(middle, end);
  }

  const std::vector<int>& kinds_;
  const SearchBudget budget_;
  const std::function<bool(const std::vector<bool>&)>& is_right_;
  const Clock::time_point start_ = Clock::now();
  std::vector<bool> on_host_;
  std::map<int, int> culprits_;  // by kind
  int trials_ = 0;
  bool is_done_ = false;
};

}  // namespace

std::vector<bool> SmallestRegion(const std::vector<int>& kinds, const SearchBudget& budget,
                                 const std::function<bool(const std::vector<bool>&)>& is_right) {
  return RegionSearch(kinds, budget, is_right).Run();
}

}  // namespace hb
