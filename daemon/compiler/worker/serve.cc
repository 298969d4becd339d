// The fork server and its workers are all that runs when the daemon executes itself again.

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <new>
#include <sstream>

#include "base/files.h"
#include "daemon/compiler/fork_server.h"
#include "daemon/compiler/start.h"
#include "daemon/compiler/worker/command.h"
#include "daemon/compiler/worker/nvrtc.h"
#include "daemon/compiler/worker/sandbox.h"

namespace kiln::compiler {
namespace {

int64_t MappedBytes() {
  int64_t pages = 0;
  std::istringstream(ReadFile("/proc/self/statm").value_or("")) >> pages;
  return pages * getpagesize();
}

// A worker leads a process group, so that NVCC and its tools end with it.
void KillOwnGroup(int /*signal*/) { kill(0, SIGKILL); }

void DieWith(pid_t parent) {
  // NVRTC leaves this signal alone, unlike SIGTERM.
  std::signal(SIGUSR2, KillOwnGroup);
  prctl(PR_SET_PDEATHSIG, SIGUSR2);
  if (getppid() != parent) _exit(1);
}

wire::Result Failure(wire::Result::Outcome outcome, absl::string_view log) {
  wire::Result result;
  result.set_outcome(outcome);
  result.set_log(std::string(log));
  return result;
}

wire::Result AskDriver() {
  int version = 0;
  if (void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (void* get_version = dlsym(driver, "cuDriverGetVersion")) {
      reinterpret_cast<int (*)(int*)>(get_version)(&version);
    }
  }
  wire::Result result;
  result.set_driver_version(version);
  return result;
}

wire::Result Perform(const wire::Invocation& invocation, const wire::Setup& setup,
                     const Nvrtc* nvrtc) {
  if (invocation.has_sandbox()) {
    const absl::Status confined = Confine(invocation.sandbox());
    if (!confined.ok()) return Failure(wire::Result::BROKE, confined.message());
  }
  if (invocation.has_ask_driver()) return AskDriver();
  if (invocation.has_command()) return RunCommand(invocation.command(), setup.memory_limit_bytes());
  if (nvrtc == nullptr) return Failure(wire::Result::BROKE, "NVRTC is not loaded");
  // NVRTC searches the working directory, which must not be the daemon's.
  const std::string& directory = invocation.nvrtc().directory();
  if (chdir(directory.empty() ? "/" : directory.c_str()) != 0) {
    return Failure(wire::Result::BROKE, ErrnoError("cannot enter " + directory).message());
  }
  try {
    return nvrtc->Compile(invocation.nvrtc());
  } catch (const std::bad_alloc&) {
    return Failure(wire::Result::OUT_OF_MEMORY, "");
  }
}

[[noreturn]] void ServeInvocations(MessageSocket socket, const wire::Setup& setup,
                                   const Nvrtc* nvrtc) {
  // If the node runs out of memory, the kernel should take a compile and not a server.
  WriteFile("/proc/self/oom_score_adj", "1000").IgnoreError();
  const int64_t in_use = MappedBytes() - (nvrtc != nullptr ? nvrtc->pch_heap_bytes() : 0);
  LimitResources(in_use + setup.memory_limit_bytes());
  for (wire::Invocation invocation; socket.Receive(invocation, kNoDeadline).ok();) {
    if (!socket.Send(Perform(invocation, setup, nvrtc), kNoDeadline).ok()) break;
  }
  _exit(0);
}

// A worker stays a zombie until it is stopped, so its pid can never be another process's.
[[noreturn]] void ServeForks(MessageSocket control, const wire::Setup& setup, const Nvrtc* nvrtc) {
  const pid_t server = getpid();
  UniqueFd attached;
  for (wire::Control request; control.Receive(request, kNoDeadline, &attached).ok();
       attached.reset()) {
    wire::ControlReply reply;
    if (const pid_t worker = request.stop_pid(); worker > 0) {
      int status = 0;
      kill(-worker, SIGKILL);
      TEMP_FAILURE_RETRY(waitpid(worker, &status, 0));
      reply.set_wait_status(status);
    } else if (const pid_t child = fork(); child == 0) {
      control.Close();
      setpgid(0, 0);
      DieWith(server);
      ServeInvocations(MessageSocket(std::move(attached)), setup, nvrtc);
    } else {
      reply.set_pid(child > 0 ? child : -errno);
      if (child > 0) setpgid(child, child);  // It may be stopped before it runs.
    }
    if (!control.Send(reply, kNoDeadline).ok()) break;
  }
  _exit(0);
}

}  // namespace

void RunWorkerIfAsked(int argc, char** argv) {
  if (argc != 2 || std::strcmp(argv[1], kWorkerFlag) != 0) return;
  prctl(PR_SET_NAME, argv[0]);
  MessageSocket control{UniqueFd(kControlFd)};
  wire::Setup setup;
  if (!control.Receive(setup, kNoDeadline).ok()) _exit(2);

  std::unique_ptr<Nvrtc> nvrtc;
  wire::Hello hello;
  if (!setup.nvrtc_library().empty()) {
    if (auto loaded = Nvrtc::Load(setup.nvrtc_library()); loaded.ok()) {
      nvrtc = *std::move(loaded);
      hello.set_nvrtc_version(nvrtc->version());
      hello.set_nvrtc_builtins_library(nvrtc->builtins_library());
    } else {
      hello.set_nvrtc_error(std::string(loaded.status().message()));
    }
  }
  // The daemon can serve hits as soon as it has this, while we warm up.
  if (!control.Send(hello, kNoDeadline).ok()) _exit(1);
  // The heap counts against the limit. CUTLASS nearly fills NVRTC's default of 256 MiB.
  const int64_t pch_heap_bytes = std::min(setup.memory_limit_bytes() / 4, int64_t{768} << 20);
  if (nvrtc) nvrtc->PrepareToFork(setup.scratch_directory(), pch_heap_bytes);
  ServeForks(std::move(control), setup, nvrtc.get());
}

}  // namespace kiln::compiler
