// Collecting a backend's profiling events: timings, cycle counts and the compiler's estimates.
#pragma once

#include <string>
#include <vector>

#include "qnn/client/backend.h"

namespace hb::qnn {

// One event of a profile. The backend's tree of events is flattened, depth first.
struct Event {
  uint32_t type, unit;  // abi::ProfileEvent's
  uint64_t value;
  int depth;  // 0 for a root; an event follows its parent
  std::string label;
};
using Events = std::vector<Event>;

enum class Profiling : uint8_t { kOff, kBasic, kDetailed };

// Collects the events of one backend call, which is given `handle`. The handle is null when profiling is off.
class Profile {
 public:
  Profile(const Backend& backend, Profiling level);
  Profile(const Profile&) = delete;
  ~Profile();

  Events Read() const;

  abi::Handle handle = nullptr;

 private:
  const Backend& backend_;
};

// The value of the first event of this type, such as kEstimatedCycles. The compiler's estimate for some graphs is
// negative, which counts as none.
std::optional<uint64_t> FindEvent(const Events& events, uint32_t type);
// What HTP's compiler reports as it finalizes, for some chips.
inline constexpr uint32_t kEstimatedCycles = 2006, kUnpricedOperators = 2017;

}  // namespace hb::qnn
