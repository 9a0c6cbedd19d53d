#include "base/process.h"

#include "base/cancel.h"

namespace hb {

bool Channel::Send(std::string_view message, Clock::time_point deadline) {
  const uint64_t size = message.size();
  const bool is_sent = Write(&size, sizeof size, deadline) && Write(message.data(), size, deadline);
  ThrowIfCancelled();
  return is_sent;
}

std::optional<Blob> Channel::Receive(Clock::time_point deadline) {
  uint64_t size = 0;
  std::shared_ptr<std::byte> bytes;
  const bool is_read = Read(&size, sizeof size, deadline) && Read((bytes = Allocate(size)).get(), size, deadline);
  ThrowIfCancelled();
  return is_read ? std::optional(Blob{std::move(bytes), size}) : std::nullopt;
}

}  // namespace hb
