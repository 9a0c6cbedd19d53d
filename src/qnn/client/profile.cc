#include "qnn/client/profile.h"

#include <span>

#include "qnn/client/status.h"

namespace hb::qnn {
namespace {

void Collect(const abi::Functions& call, const std::vector<uint64_t>& ids, int depth, Events& events) {
  for (const uint64_t id : ids) {
    abi::ProfileEvent data{};
    Check(call.profile_event(id, &data), "Reading a profile event");
    events.push_back({data.type, data.unit, data.value, depth, data.identifier ? data.identifier : ""});
    const uint64_t* children = nullptr;
    uint32_t count = 0;
    Check(call.profile_sub_events(id, &children, &count), "Reading a profile event");
    Collect(call, {children, children + count}, depth + 1, events);
  }
}

}  // namespace

Profile::Profile(const Backend& backend, Profiling level) : backend_(backend) {
  if (level == Profiling::kOff) return;
  const auto wanted = level == Profiling::kBasic ? abi::ProfileLevel::kBasic : abi::ProfileLevel::kDetailed;
  if (!backend.call.profile_create) Fail("{} cannot profile. Set profiling_level=off.", backend.spec.library);
  Check(backend.call.profile_create(backend.handle, wanted, &handle), "Creating a profile");
}

Profile::~Profile() {
  if (handle) backend_.call.profile_free(handle);
}

Events Profile::Read() const {
  Events events;
  const uint64_t* ids = nullptr;
  uint32_t count = 0;
  if (handle) Check(backend_.call.profile_events(handle, &ids, &count), "Reading the profile");
  Collect(backend_.call, {ids, ids + count}, 0, events);
  return events;
}

std::optional<uint64_t> FindEvent(const Events& events, uint32_t type) {
  for (const Event& event : events) {
    if (event.type == type && event.value <= INT64_MAX) return event.value;
  }
  return std::nullopt;
}

}  // namespace hb::qnn
