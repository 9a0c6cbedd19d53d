// A child process that exchanges messages with its parent and never outlives it.
#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "base/blob.h"
#include "base/text.h"

namespace hb {

using Clock = std::chrono::steady_clock;

// The time `seconds` from now. With 0, which stands for no limit, it is a time that never comes.
inline Clock::time_point DeadlineAfter(double seconds) {
  const std::chrono::duration<double> wait(seconds > 0 ? seconds : 1e9);
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(wait);
}
inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// A two-way connection that carries whole messages. Send returns false, and Receive nothing, once the other side is
// gone or the deadline has passed. The channel is then of no further use. On a thread that is cancelled they throw
// Cancelled.
class Channel {
 public:
  virtual ~Channel() = default;

  bool Send(std::string_view message, Clock::time_point deadline);
  std::optional<Blob> Receive(Clock::time_point deadline);

 protected:
  // These transfer exactly `size` bytes, or return false.
  virtual bool Write(const void* data, size_t size, Clock::time_point deadline) = 0;
  virtual bool Read(void* data, size_t size, Clock::time_point deadline) = 0;
};

// A child process, with the channel to it. Destroying this object kills the process.
class Child : public Channel {
 public:
  // False once the child has ended, and in a fork of the process that started it.
  virtual bool IsUsable() = 0;
  // Kills the child if it still runs, and says how it ended: "signal 11 (Segmentation fault)".
  virtual std::string Stop() = 0;
  // Whether a user or the system killed the child, as opposed to a crash or an exit of its own. Call Stop first.
  virtual bool WasEndedFromOutside() = 0;
};

// Starts `program` with one argument. What the child prints is discarded, and Ctrl-C at the terminal does not reach it.
// Throws Error if it cannot be started.
std::unique_ptr<Child> StartChild(const Path& program, const std::string& argument);
// Called in the child, to open its end of the channel. From then on, the child ends as soon as its parent does.
std::unique_ptr<Channel> ConnectToParent();

// "hexbridge-tool" or "hexbridge-tool.exe".
std::string ProgramFileName(std::string_view stem);

}  // namespace hb
