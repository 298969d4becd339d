#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace kiln::daemon {

// Creates the directory if need be, and locks it until the result is closed or the process dies.
// Refuses one that another daemon holds, that is not writable, or that is on a network file system.
absl::StatusOr<UniqueFd> LockStateDirectory(const std::string& path);

}  // namespace kiln::daemon
