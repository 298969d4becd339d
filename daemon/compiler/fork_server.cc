#include "daemon/compiler/fork_server.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <string>

#include "base/files.h"
#include "base/spawner.h"
#include "base/status_macros.h"

namespace kiln::compiler {
namespace {

// This is generous, since loading NVRTC from a cold network disk takes many seconds.
Deadline ControlDeadline() { return Clock::now() + std::chrono::minutes(1); }

// The compilers read flags from the environment, so a worker gets almost none.
std::vector<std::string> WorkerEnvironment() {
  // The allocator keeps what one compile frees for the next, and asks for it in large steps.
  std::vector<std::string> environment = {
      "GLIBC_TUNABLES=glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432:"
      "glibc.malloc.top_pad=4194304"};
  // With a precompiled header NVRTC keeps its heap in a temporary file, which a sandbox must allow.
  environment.emplace_back("TMPDIR=.");
  // This program may need it to start.
  if (const char* path = std::getenv("LD_LIBRARY_PATH")) {
    environment.push_back(std::string("LD_LIBRARY_PATH=") + path);
  }
  return environment;
}

// Runs this program again, with none of the daemon's descriptors, signal state or process group.
absl::StatusOr<pid_t> SpawnSelf(const UniqueFd& control) {
  Spawner spawner;
  spawner.Duplicate(control.get(), kControlFd);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    spawner.Open(fd, "/dev/null", O_RDWR);
  }
  spawner.Isolate(kControlFd);
  // /proc/self/exe is this very binary even after an upgrade has replaced the file.
  const pid_t pid = spawner.Run("/proc/self/exe", {"kiln-worker", kWorkerFlag},
                                CStrings(WorkerEnvironment()).data());
  if (pid > 0) return pid;
  return absl::UnavailableError(ErrnoError("cannot start the compile workers").message());
}

}  // namespace

absl::StatusOr<std::shared_ptr<ForkServer>> ForkServer::Start(const wire::Setup& setup) {
  KILN_ASSIGN_OR_RETURN(auto ends, MessageSocket::Open());
  KILN_ASSIGN_OR_RETURN(const pid_t pid, SpawnSelf(ends.second));
  ends.second.reset();
  auto server = std::make_shared<ForkServer>(pid, std::move(ends.first));
  if (!server->control_.Send(setup, ControlDeadline()).ok() ||
      !server->control_.Receive(server->hello_, ControlDeadline()).ok()) {
    return absl::UnavailableError(
        "the compile workers' parent failed while loading " +
        (setup.nvrtc_library().empty() ? "itself" : setup.nvrtc_library()));
  }
  return server;
}

ForkServer::~ForkServer() {
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

absl::StatusOr<pid_t> ForkServer::Fork(UniqueFd socket) {
  KILN_ASSIGN_OR_RETURN(const wire::ControlReply reply, Call({}, socket.get()));
  if (reply.pid() > 0) return reply.pid();
  errno = -reply.pid();
  return absl::UnavailableError(ErrnoError("cannot fork a compile worker").message());
}

int ForkServer::Stop(pid_t worker) {
  wire::Control request;
  request.set_stop_pid(worker);
  const absl::StatusOr<wire::ControlReply> reply = Call(request, -1);
  // Workers are killed when their parent dies.
  return reply.ok() ? reply->wait_status() : W_EXITCODE(0, SIGKILL);
}

absl::StatusOr<wire::ControlReply> ForkServer::Call(const wire::Control& request, int attached_fd) {
  const std::lock_guard lock(call_mutex_);
  wire::ControlReply reply;
  if (control_.Send(request, ControlDeadline(), attached_fd).ok() &&
      control_.Receive(reply, ControlDeadline()).ok()) {
    return reply;
  }
  kill(pid_, SIGKILL);  // A late reply would answer the wrong request.
  return absl::AbortedError("the compile workers' parent has died");
}

}  // namespace kiln::compiler
