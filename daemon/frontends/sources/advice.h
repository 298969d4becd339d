#pragma once

#include <string>

#include "absl/status/status.h"
#include "daemon/compiler/compiler.h"
#include "daemon/frontends/sources/libraries.h"

namespace kiln::sources {

// What is known of a source that no attempt could compile.
struct Rejection {
  std::string log;
  // Why NVCC did not see it. Empty if it did.
  std::string why_not_nvcc;
  // What the operator is told of NVRTC's toolkit.
  std::string toolkit_caveat;
};

// The error for the client: the cure, where the log shows a known mistake, and then the log.
absl::Status CompileError(const compiler::Job& job, const Rejection& rejection,
                          const Libraries& libraries);

}  // namespace kiln::sources
