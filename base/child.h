#pragma once

#include <unistd.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"

// These are for a program that wraps another, and should be told apart from it as little as can be.
namespace kiln {

// Runs `command`, whose program is sought on PATH, and returns its wait status. Meanwhile the
// signals that this process gets go to the child, and the child is killed if this process is. It
// must be the only child. A program that cannot be run exits as under a shell.
absl::StatusOr<int> RunWrapped(const std::vector<std::string>& command,
                               int standard_output = STDOUT_FILENO,
                               int standard_error = STDERR_FILENO);

// Becomes `command`.
[[noreturn]] void ReplaceProcess(const std::vector<std::string>& command);

// Ends this process as the child with that wait status ended.
[[noreturn]] void ExitLike(int wait_status);

}  // namespace kiln
