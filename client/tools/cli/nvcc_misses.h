#pragma once

#include "absl/status/status.h"
#include "client/tools/cli/command.h"

// These are the forms of `kiln explain` that say why an nvcc command misses.
namespace kiln::tools::cli {

// Says what the stand-in would do with a command line, and compiles nothing.
absl::Status ExplainNvccCommand(const Context& context);

// Says of each recorded compile why it had to run.
absl::Status ExplainPastMisses(const Context& context);

}  // namespace kiln::tools::cli
