#include "compile/worker.h"

#include "base/library.h"
#include "qnn/client/status.h"

namespace hb {
namespace {

// An idle child is used again for this long. It exits after twice as long, so a request never goes to one that is
// exiting.
constexpr double kIdleSeconds = 5;
constexpr double kStartSeconds = 30;

// The first byte of each message from the child.
enum Reply : uint8_t { kReady, kStarting, kDone, kRefused, kFailed };

ByteWriter Begin(Reply reply) {
  ByteWriter out;
  out.Put(reply);
  return out;
}

ByteWriter Answer(const Blob& request, Channel& parent) {
  ByteWriter out = Begin(kDone);
  try {
    Put(out, CompileRequestHere(request, [&](size_t graph) {
          ByteWriter note = Begin(kStarting);
          note.Put<uint64_t>(graph);
          parent.Send(note.bytes, DeadlineAfter(0));
        }));
  } catch (const std::exception& error) {
    out = Begin(dynamic_cast<const CompileFailure*>(&error) ? kRefused : kFailed);
    out.PutText(error.what());
  }
  return out;
}

}  // namespace

Path WorkerProgram() { return OwnFolder() / ProgramFileName("hexbridge-tool"); }

std::unique_ptr<Child> Workers::Take() {
  std::unique_lock lock(mutex_);
  std::unique_ptr<Child> child = std::move(idle_);
  if (child && SecondsSince(idle_since_) < kIdleSeconds && child->IsUsable()) return child;
  lock.unlock();
  const Path tool = WorkerProgram();
  try {
    child = StartChild(tool, "worker");
  } catch (const Error& error) {
    throw NoWorker(error.what());
  }
  if (!child->Receive(DeadlineAfter(kStartSeconds))) Fail<NoWorker>("{} ended with {}", TextOf(tool), child->Stop());
  return child;
}

CompileResult Workers::Run(std::string_view request, double timeout_s, const std::function<void(size_t)>& starting) {
  std::unique_ptr<Child> child = Take();
  // Loading the backend does not count against the limit.
  Clock::time_point deadline = DeadlineAfter(timeout_s > 0 ? timeout_s + kStartSeconds : 0);
  const bool sent = child->Send(std::to_string(qnn::live_sessions), deadline) && child->Send(request, deadline);
  while (const std::optional<Blob> message = sent ? child->Receive(deadline) : std::nullopt) {
    ByteReader in(*message);
    const auto reply = in.Get<Reply>();
    if (reply == kRefused) throw CompileFailure(RefusalKind::kCompileError, in.GetText());
    if (reply == kFailed) throw Error(in.GetText());
    if (reply == kDone) {
      const std::lock_guard lock(mutex_);
      idle_ = std::move(child);
      idle_since_ = Clock::now();
      return GetCompileResult(in);
    }
    starting(in.Get<uint64_t>());
    deadline = DeadlineAfter(timeout_s);
  }
  if (Clock::now() < deadline) {
    const std::string ending = child->Stop();
    if (!child->WasEndedFromOutside())
      throw CompileFailure(RefusalKind::kCompilerCrash, fmt::format("{}, with {}.", kCompilerCrashed, ending));
    Fail<CompileInterrupted>(
        "The compiler's process was ended from outside, with {}. If nobody did that, the system ran out of memory: "
        "close other programs, or use smaller shapes.",
        ending);
  }
  throw CompileFailure(RefusalKind::kCompileTimeout,
                       fmt::format("{} after compile_timeout_s={}; raise that option if the graph is only large.",
                                   kCompilerStopped, timeout_s));
}

void ServeCompileRequests() {
  const std::unique_ptr<Channel> parent = ConnectToParent();
  parent->Send(Begin(kReady).bytes, DeadlineAfter(0));
  while (const std::optional<Blob> sessions = parent->Receive(DeadlineAfter(2 * kIdleSeconds))) {
    qnn::live_sessions = static_cast<int>(ParseInteger(sessions->view()).value_or(0));
    const std::optional<Blob> request = parent->Receive(DeadlineAfter(0));
    if (!request || !parent->Send(Answer(*request, *parent).bytes, DeadlineAfter(0))) return;
  }
}

}  // namespace hb
