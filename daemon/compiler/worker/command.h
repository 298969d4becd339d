#pragma once

#include <cstdint>

#include "daemon/compiler/worker.pb.h"

namespace kiln::compiler {

// Runs a compiler by argument vector and waits for it. Its output is the log, and passes through a
// file in its directory. Only for a single-threaded process, since it forks.
wire::Result RunCommand(const wire::Command& command, int64_t memory_limit_bytes);

}  // namespace kiln::compiler
