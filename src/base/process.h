// A child process that exchanges messages with its parent and never outlives it.
#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "base/blob.h"
#include "base/text.h"

namespace hb {

using Clock = std::chrono::steady_clock;

// With 0, a time that never comes.
inline Clock::time_point DeadlineAfter(double seconds) {
  const std::chrono::duration<double> wait(seconds > 0 ? seconds : 1e9);
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(wait);
}
inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// The operations fail once the other side is gone or the deadline has passed. The channel is then of no further use.
class Channel {
 public:
  virtual ~Channel() = default;

  bool Send(std::string_view message, Clock::time_point deadline);
  std::optional<Blob> Receive(Clock::time_point deadline);

 protected:
  // Of exactly `size` bytes.
  virtual bool Write(const void* data, size_t size, Clock::time_point deadline) = 0;
  virtual bool Read(void* data, size_t size, Clock::time_point deadline) = 0;
};

// Destroying it kills it.
class Child : public Channel {
 public:
  // False once it has ended, and in a fork of the process that started it.
  virtual bool IsUsable() = 0;
  // Kills it if it still runs, and says how it ended: "signal 11 (Segmentation fault)".
  virtual std::string Stop() = 0;
  // After Stop: whether a user or the system ended it, where it did not crash or exit by itself.
  virtual bool WasEndedFromOutside() = 0;
};

// What the child prints is discarded, and Ctrl-C at the terminal does not reach it. Throws Error if it cannot be
// started.
std::unique_ptr<Child> StartChild(const Path& program, const std::string& argument);
// For the child. From here on, the process ends as soon as its parent does.
std::unique_ptr<Channel> ConnectToParent();

// "hexbridge-tool" or "hexbridge-tool.exe".
std::string ProgramFileName(std::string_view stem);

}  // namespace hb
