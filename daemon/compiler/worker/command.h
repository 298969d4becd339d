#pragma once

#include <cstdint>

#include "daemon/compiler/worker.pb.h"

namespace kiln::compiler {

// Runs a compiler by argument vector and waits for it. Its output is the log, and passes through a
// file in its directory. It forks, so the process must have one thread.
wire::Result RunCommand(const wire::Command& command, int64_t memory_limit_bytes);

}  // namespace kiln::compiler
