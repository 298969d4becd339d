#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace kiln::daemon {

// This is where in the state directory the compilers keep their files.
inline constexpr const char* kCompilerFolder = "compiler";

// Creates the directory if need be, and locks it until the result is closed or the process dies.
// Refuses one that another daemon holds, that is not writable, or that is on a network file system.
// Whatever the daemon keeps there is then closed to other users, whoever made the directory.
absl::StatusOr<UniqueFd> LockStateDirectory(const std::string& path);

}  // namespace kiln::daemon
