#include "backends/cpu/plan/workspaces.h"

#include <algorithm>

#include "base/pages.h"

namespace hb::cpu {

Workspaces::Lease::Lease(Workspaces& owner, size_t need) : owner_(owner), need_(need) {
  const std::lock_guard lock(owner_.mutex_);
  owner_.needs_.insert(need);
}

Workspaces::Lease::~Lease() {
  const std::lock_guard lock(owner_.mutex_);
  std::multiset<size_t>& needs = owner_.needs_;
  needs.erase(needs.find(need_));
  // This frees the memory that only dropped plans needed. The plans of a dynamic model come and go, so memory is kept
  // while some plan needs at least half of it.
  std::erase_if(owner_.idle_,
                [&](const WorkMemory& space) { return needs.empty() || space.largest_need > 2 * *needs.rbegin(); });
}

Workspaces::WorkMemory Workspaces::Lease::Take(size_t bytes) const {
  WorkMemory space;
  if (const std::lock_guard lock(owner_.mutex_); !owner_.idle_.empty()) {
    space = std::move(owner_.idle_.back());
    owner_.idle_.pop_back();
  }
  space.largest_need = std::max(space.largest_need, need_);
  if (space.bytes >= bytes) return space;
  // A need that has grown once tends to grow again, and fresh pages are slow to touch first. So half as much again is
  // taken. Pages that are never touched cost nothing.
  if (space.bytes > 0) bytes += bytes / 2;
  space = {};
  return {AllocatePages(bytes), bytes, need_};
}

void Workspaces::Lease::Return(WorkMemory space) const {
  const std::lock_guard lock(owner_.mutex_);
  owner_.idle_.push_back(std::move(space));
}

}  // namespace hb::cpu
