#include "base/process.h"

#include <algorithm>
#include <cstdlib>
#include <random>

#include "base/cancel.h"
#include "base/error.h"
#include "base/windows/win32.h"

namespace hb {
namespace {

constexpr DWORD kPiece = 1 << 20;

DWORD MillisecondsTo(Clock::time_point deadline) {
  const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  if (IsInBackground() && left > kCancelPollMs) return kCancelPollMs;
  return left >= INFINITE ? INFINITE : static_cast<DWORD>(std::max<int64_t>(left, 0));
}

// The channel is a named pipe, because an anonymous one cannot wait with a deadline.
template <class Base>
class Pipe : public Base {
 public:
  // `peer` is the process at the other end, if that is known. Its exit may not close the pipe, because another child of
  // the host may have inherited its end, so transfers wait on the process too.
  Pipe(Handle pipe, Handle peer) : peer_(std::move(peer)), pipe_(std::move(pipe)) {}

 protected:
  bool Write(const void* data, size_t size, Clock::time_point deadline) override {
    return Transfer(WriteFile, static_cast<const char*>(data), size, deadline);
  }
  bool Read(void* data, size_t size, Clock::time_point deadline) override {
    return Transfer(::ReadFile, static_cast<char*>(data), size, deadline);
  }

  Handle peer_;

 private:
  bool Transfer(auto start, auto* data, size_t size, Clock::time_point deadline) {
    const Handle finished = Own(CreateEventW(nullptr, TRUE, FALSE, nullptr));
    const HANDLE awaited[] = {finished.get(), peer_.get()};
    for (size_t done = 0; done < size;) {
      if (IsCancelled()) return false;
      OVERLAPPED request{};
      request.hEvent = finished.get();
      const auto piece = static_cast<DWORD>(std::min<size_t>(size - done, kPiece));
      if (!start(pipe_.get(), data + done, piece, nullptr, &request)) {
        if (GetLastError() != ERROR_IO_PENDING) return false;
        // The wait may end up to a tick early, and callers tell a timeout from a crash by the clock.
        DWORD woken = WAIT_TIMEOUT;
        do {
          woken = WaitForMultipleObjects(peer_ ? 2 : 1, awaited, FALSE, MillisecondsTo(deadline));
        } while (woken == WAIT_TIMEOUT && Clock::now() < deadline && !IsCancelled());
        if (woken != WAIT_OBJECT_0) CancelIoEx(pipe_.get(), &request);
      }
      DWORD moved = 0;
      if (!GetOverlappedResult(pipe_.get(), &request, &moved, TRUE)) return false;
      done += moved;
    }
    return true;
  }

  Handle pipe_;
};

class Process : public Pipe<Child> {
 public:
  Process(Handle pipe, Handle process, Handle job) : Pipe(std::move(pipe), std::move(process)), job_(std::move(job)) {}
  ~Process() override { Kill(); }

  bool IsUsable() override { return WaitForSingleObject(peer_.get(), 0) == WAIT_TIMEOUT; }
  std::string Stop() override {
    Kill();
    DWORD code = 0;
    GetExitCodeProcess(peer_.get(), &code);
    if (code == ERROR_PROCESS_ABORTED) return "a request to stop";
    return code >> 31 ? fmt::format("exception 0x{:08X}", code) : fmt::format("exit code {}", code);
  }
  // Task Manager and taskkill give the exit code 1, and Stop-Process gives -1.
  bool WasEndedFromOutside() override {
    DWORD code = 0;
    GetExitCodeProcess(peer_.get(), &code);
    return code == 1 || code == MAXDWORD || code == STATUS_CONTROL_C_EXIT;
  }

 private:
  void Kill() {
    TerminateProcess(peer_.get(), ERROR_PROCESS_ABORTED);
    WaitForSingleObject(peer_.get(), 10'000);
  }

  Handle job_;
};

template <class Result>
Result Checked(Result result, const Path& program) {
  if (result) return result;
  const std::string reason = SystemMessage();
  Fail("cannot start {}: {}", TextOf(program), reason);
}

// A job object that keeps the child from outliving us. Windows kills a job's processes when its last handle closes,
// which happens however this process ends.
Handle MakeJob(const Path& program) {
  Handle job = Checked(Own(CreateJobObjectW(nullptr, nullptr)), program);
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
  Checked(SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits), program);
  return job;
}

// Starts the process already inside `job`. It inherits `input` and `output`, and no other handle.
Handle Launch(const Path& program, const std::string& argument, HANDLE job, HANDLE input, HANDLE output) {
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 2, 0, &size);
  const auto memory = Allocate(size);
  auto* const list = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(memory.get());
  Checked(InitializeProcThreadAttributeList(list, 2, 0, &size), program);
  const std::shared_ptr<void> release(nullptr, [list](void*) { DeleteProcThreadAttributeList(list); });
  HANDLE inherited[] = {input, output};
  const auto add = [&](DWORD_PTR attribute, auto& value) {
    Checked(UpdateProcThreadAttribute(list, 0, attribute, &value, sizeof value, nullptr, nullptr), program);
  };
  add(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, inherited);
  add(PROC_THREAD_ATTRIBUTE_JOB_LIST, job);

  STARTUPINFOEXW startup{{.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES}, list};
  startup.StartupInfo.hStdInput = input;
  startup.StartupInfo.hStdOutput = startup.StartupInfo.hStdError = output;
  std::wstring line = L'"' + program.native() + L"\" " + Widen(argument);
  PROCESS_INFORMATION started{};
  Checked(
      CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE,
                     EXTENDED_STARTUPINFO_PRESENT | DETACHED_PROCESS, nullptr, nullptr, &startup.StartupInfo, &started),
      program);
  CloseHandle(started.hThread);
  return Own(started.hProcess);
}

}  // namespace

std::unique_ptr<Child> StartChild(const Path& program, const std::string& argument) {
  // The pipe allows one instance, so if another process connected first, opening the child's end fails.
  const std::wstring name =
      Widen(fmt::format(R"(\\.\pipe\LOCAL\hexbridge-{}-{:08x})", GetCurrentProcessId(), std::random_device()()));
  constexpr DWORD kMode = PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE;
  Handle ours = Checked(
      Own(CreateNamedPipeW(name.c_str(), kMode, PIPE_REJECT_REMOTE_CLIENTS, 1, kPiece, kPiece, 0, nullptr)), program);
  const auto open_for_child = [&](const wchar_t* file, DWORD flags) {
    SECURITY_ATTRIBUTES inheritable{sizeof inheritable, nullptr, TRUE};
    return Checked(Own(CreateFileW(file, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, &inheritable,
                                   OPEN_EXISTING, flags, nullptr)),
                   program);
  };
  const Handle theirs = open_for_child(name.c_str(), FILE_FLAG_OVERLAPPED), sink = open_for_child(L"NUL", 0);
  Handle job = MakeJob(program);
  Handle process = Launch(program, argument, job.get(), theirs.get(), sink.get());
  return std::make_unique<Process>(std::move(ours), std::move(process), std::move(job));
}

std::unique_ptr<Channel> ConnectToParent() {
  // A crash must end the process at once, with no dialog and no report.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  SetUnhandledExceptionFilter([](EXCEPTION_POINTERS*) -> LONG { return EXCEPTION_EXECUTE_HANDLER; });
  _set_abort_behavior(0, _WRITE_ABORT_MSG | _CALL_REPORTFAULT);
  HANDLE pipe = nullptr;
  DuplicateHandle(GetCurrentProcess(), GetStdHandle(STD_INPUT_HANDLE), GetCurrentProcess(), &pipe, 0, FALSE,
                  DUPLICATE_SAME_ACCESS);
  return std::make_unique<Pipe<Channel>>(Own(pipe), nullptr);
}

std::string ProgramFileName(std::string_view stem) { return fmt::format("{}.exe", stem); }

}  // namespace hb
