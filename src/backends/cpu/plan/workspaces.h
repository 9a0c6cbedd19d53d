// The working memory of runs. All plans of an engine share it, so plans for many shapes need no more than the largest
// of them does. It shrinks when large plans are dropped, and is freed with the last plan.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <vector>

namespace hb::cpu {

class Workspaces {
 public:
  struct WorkMemory {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
    size_t largest_need = 0;  // among the leases that have used it
  };

  // One plan's claim on the memory. Several threads may use it at once.
  class Lease {
   public:
    // `need` is the bytes that the plan takes when it runs on one thread.
    Lease(Workspaces& owner, size_t need);
    Lease(const Lease&) = delete;
    ~Lease();

    // Returns at least `bytes` that no other run uses. Hand them to Return afterwards, so that the next run finds them.
    WorkMemory Take(size_t bytes) const;
    void Return(WorkMemory space) const;

   private:
    Workspaces& owner_;
    size_t need_;
  };

 private:
  std::mutex mutex_;
  std::vector<WorkMemory> idle_;
  std::multiset<size_t> needs_;
};

}  // namespace hb::cpu
