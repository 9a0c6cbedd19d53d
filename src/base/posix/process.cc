#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/cancel.h"
#include "base/error.h"

namespace hb {
namespace {

// The channel is a socket, because writing to a closed pipe would raise SIGPIPE in the host application.
template <class Base>
class Socket : public Base {
 public:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(const Socket&) = delete;
  ~Socket() override { close(descriptor_); }

 protected:
  bool Write(const void* data, size_t size, Clock::time_point deadline) override {
    return Transfer(POLLOUT, size, deadline, [&](size_t done) {
      return send(descriptor_, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL | MSG_DONTWAIT);
    });
  }
  bool Read(void* data, size_t size, Clock::time_point deadline) override {
    return Transfer(POLLIN, size, deadline, [&](size_t done) {
      return recv(descriptor_, static_cast<char*>(data) + done, size - done, MSG_DONTWAIT);
    });
  }

 private:
  bool Transfer(short event, size_t size, Clock::time_point deadline, auto step) {
    for (size_t done = 0; done < size;) {
      if (IsCancelled()) return false;
      const ssize_t moved = step(done);
      if (moved > 0) {
        done += moved;
        continue;
      }
      if (moved == 0 || (errno != EAGAIN && errno != EINTR)) return false;
      const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
      if (left <= 0) return false;
      pollfd waited{descriptor_, event, 0};
      poll(&waited, 1, static_cast<int>(std::min<int64_t>(left, IsInBackground() ? kCancelPollMs : 60'000)));
    }
    return true;
  }

  int descriptor_;
};

class Process : public Socket<Child> {
 public:
  Process(int descriptor, pid_t id) : Socket(descriptor), id_(id) {}
  ~Process() override { Kill(); }

  bool IsUsable() override {
    if (id_ && (getpid() != parent_ || waitpid(id_, &status_, WNOHANG) != 0)) id_ = 0;
    return id_ != 0;
  }
  std::string Stop() override {
    Kill();
    if (WIFSIGNALED(status_)) return fmt::format("signal {} ({})", WTERMSIG(status_), strsignal(WTERMSIG(status_)));
    return fmt::format("exit code {}", WEXITSTATUS(status_));
  }
  bool WasEndedFromOutside() override {
    constexpr int kFaults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    return WIFSIGNALED(status_) && std::ranges::count(kFaults, WTERMSIG(status_)) == 0;
  }

 private:
  void Kill() {
    if (!Process::IsUsable()) return;
    kill(id_, SIGKILL);
    while (waitpid(id_, &status_, 0) < 0 && errno == EINTR) {
    }
    id_ = 0;
  }

  pid_t id_, parent_ = getpid();
  int status_ = 0;
};

}  // namespace

std::unique_ptr<Child> StartChild(const Path& program, const std::string& argument) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) Fail("no socket: {}", std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t own_group;
  posix_spawnattr_init(&own_group);
  posix_spawnattr_setflags(&own_group, POSIX_SPAWN_SETPGROUP);
  const char* arguments[] = {program.c_str(), argument.c_str(), nullptr};
  pid_t id = 0;
  const int error = posix_spawn(&id, program.c_str(), &actions, &own_group, const_cast<char**>(arguments), environ);
  posix_spawnattr_destroy(&own_group);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error == 0) return std::make_unique<Process>(ends[0], id);
  close(ends[0]);
  Fail("cannot start {}: {}", TextOf(program), std::strerror(error));
}

std::unique_ptr<Channel> ConnectToParent() {
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  // The child must end with its parent. The socket's hang-up does not always show that, because a fork of the parent
  // keeps the socket open, so the parent's id is polled too.
  std::thread([parent = getppid()] {
    pollfd hang_up{STDIN_FILENO, 0, 0};
    while (getppid() == parent && poll(&hang_up, 1, 200) <= 0) {
    }
    _exit(0);
  }).detach();
  return std::make_unique<Socket<Channel>>(dup(STDIN_FILENO));
}

std::string ProgramFileName(std::string_view stem) { return std::string(stem); }

}  // namespace hb
