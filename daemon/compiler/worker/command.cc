#include "daemon/compiler/worker/command.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "base/c_strings.h"
#include "base/files.h"
#include "base/unique_fd.h"
#include "daemon/compiler/reports.h"
#include "daemon/compiler/worker/sandbox.h"

namespace kiln::compiler {
namespace {

constexpr size_t kMaxCommandLogBytes = 16 << 20;

[[noreturn]] void BecomeCommand(const wire::Command& command, int log, int64_t memory_limit_bytes) {
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  LimitResources(memory_limit_bytes);
  const std::vector<char*> arguments = CStrings(command.arguments());
  if (chdir(command.directory().c_str()) == 0) {
    execve(arguments[0], arguments.data(), CStrings(command.environment()).data());
  }
  std::perror(arguments[0]);
  _exit(127);
}

// NVCC exits alike whatever befell one of its tools, so only the log tells.
wire::Result::Outcome OutcomeOfCommand(int wait_status, const std::string& log) {
  if (wait_status == 0) return wire::Result::SUCCEEDED;
  if (ReportsLackOfMemory(log)) return wire::Result::OUT_OF_MEMORY;
  if (WIFSIGNALED(wait_status) || log.empty() || ReportsBreakdown(log)) return wire::Result::BROKE;
  return wire::Result::REJECTED;
}

}  // namespace

wire::Result RunCommand(const wire::Command& command, int64_t memory_limit_bytes) {
  wire::Result result;
  const std::string log_path = command.directory() + "/log";
  const UniqueFd log(open(log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  const pid_t child = log ? fork() : -1;
  if (child == 0) BecomeCommand(command, log.get(), memory_limit_bytes);
  int status = 0;
  if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
    result.set_outcome(wire::Result::BROKE);
    result.set_log(std::string(ErrnoError("cannot run " + command.arguments(0)).message()));
    return result;
  }
  ReadPieces(log_path, [&](absl::string_view piece) {
    absl::StrAppend(result.mutable_log(), piece);
    return result.log().size() < kMaxCommandLogBytes;
  }).IgnoreError();
  result.set_outcome(OutcomeOfCommand(status, result.log()));
  if (WIFSIGNALED(status)) {
    absl::StrAppend(result.mutable_log(), command.arguments(0), " died of signal ",
                    WTERMSIG(status));
  } else if (status != 0 && result.log().empty()) {
    result.set_log(command.arguments(0) +
                   " left no log, as when the state directory's disk is full");
  }
  return result;
}

}  // namespace kiln::compiler
