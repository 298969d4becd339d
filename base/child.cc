#include "base/child.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/c_strings.h"
#include "base/files.h"

namespace kiln {
namespace {

constexpr int kExitNotRunnable = 126;
constexpr int kExitNotFound = 127;

// It allocates nothing, so it is safe between fork and exec.
[[noreturn]] void Execute(const std::vector<char*>& arguments) {
  execvp(arguments[0], arguments.data());
  const int error = errno;
  dprintf(STDERR_FILENO, "kiln: cannot run %s: %m\n", arguments[0]);
  _exit(error == ENOENT ? kExitNotFound : kExitNotRunnable);
}

// Those of job control are not among these, since a shell expects this process to stop too.
constexpr std::array kForwardedSignals = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGUSR1,
                                          SIGUSR2, SIGALRM, SIGTERM, SIGCONT, SIGWINCH};

std::atomic<pid_t> wrapped_child = 0;

void Forward(int signal, siginfo_t* about, void* /*context*/) {
  // A terminal sends its signals to the whole group, so the child has its own. Only a hang-up may
  // come to the session's leader alone.
  if (about->si_code == SI_KERNEL && signal != SIGHUP) return;
  const int interrupted_errno = errno;
  kill(wrapped_child, signal);
  errno = interrupted_errno;
}

// The forwarded signals are blocked on entry, and `mask` lets them in.
absl::StatusOr<int> AwaitChild(pid_t child, const sigset_t& mask) {
  wrapped_child = child;
  struct sigaction forward = {};
  forward.sa_sigaction = Forward;
  forward.sa_flags = SA_SIGINFO | SA_RESTART;
  std::array<struct sigaction, kForwardedSignals.size()> before = {};
  for (size_t i = 0; i < before.size(); ++i) sigaction(kForwardedSignals[i], &forward, &before[i]);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  // As the first process of a container, this one also inherits the orphans.
  int status = 0;
  pid_t ended = 0;
  while (ended >= 0 && ended != child) ended = TEMP_FAILURE_RETRY(wait(&status));
  for (size_t i = 0; i < before.size(); ++i) sigaction(kForwardedSignals[i], &before[i], nullptr);
  if (ended < 0) return ErrnoError("cannot wait for the command");
  return status;
}

}  // namespace

absl::StatusOr<int> RunWrapped(const std::vector<std::string>& command, int standard_output,
                               int standard_error) {
  const std::vector<char*> arguments = CStrings(command);
  sigset_t signals;
  sigset_t mask;
  sigemptyset(&signals);
  for (const int signal : kForwardedSignals) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, &mask);
  // If it were ignored, the child would leave no status.
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child > 0) return AwaitChild(child, mask);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  if (child < 0) return ErrnoError("cannot start " + command.front());

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  dup2(standard_output, STDOUT_FILENO);
  dup2(standard_error, STDERR_FILENO);
  std::signal(SIGCHLD, on_child);
  Execute(arguments);
}

void ReplaceProcess(const std::vector<std::string>& command) { Execute(CStrings(command)); }

void ExitLike(int wait_status) {
  std::fflush(nullptr);
  if (!WIFSIGNALED(wait_status)) _exit(WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  // A core of the wrapper would overwrite the child's.
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  raise(signal);
  // The first process of a container survives its own signals.
  _exit(128 + signal);
}

}  // namespace kiln
