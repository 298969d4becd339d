#pragma once

#include <string>

#include "absl/status/status.h"
#include "daemon/compiler/compiler.h"
#include "daemon/frontends/sources/libraries.h"

namespace kiln::sources {

// This is what is known of a source that no attempt could compile.
struct Rejection {
  std::string log;
  // This is why NVCC did not see it, or is empty if it did.
  std::string why_not_nvcc;
  // This is what the operator is told of NVRTC's toolkit.
  std::string toolkit_caveat;
};

// Returns the error for the client: the cure, where the log shows a known mistake, and then the
// log.
absl::Status CompileError(const compiler::Job& job, const Rejection& rejection,
                          const Libraries& libraries);

}  // namespace kiln::sources
