#include "base/process.h"

namespace hb {

bool Channel::Send(std::string_view message, Clock::time_point deadline) {
  const uint64_t size = message.size();
  return Write(&size, sizeof size, deadline) && Write(message.data(), size, deadline);
}

std::optional<Blob> Channel::Receive(Clock::time_point deadline) {
  uint64_t size = 0;
  if (!Read(&size, sizeof size, deadline)) return std::nullopt;
  auto bytes = Allocate(size);
  if (!Read(bytes.get(), size, deadline)) return std::nullopt;
  return Blob{std::move(bytes), size};
}

}  // namespace hb
