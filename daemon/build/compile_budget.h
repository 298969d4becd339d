#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "daemon/compiler/start.h"

namespace kiln::daemon {

// This is how much may compile at once. Kubernetes kills a whole container that passes its memory
// limit, so the worst case has to fit: every source at its cap, beside a full set of built-in
// kernels.
struct CompileBudget {
  // `memory_limit` is the cgroup's. A count of workers in `asked` stands whatever that is.
  static CompileBudget Within(int cores, std::optional<int64_t> memory_limit,
                              const compiler::Options& asked);

  int workers;
  int64_t compile_memory;  // This is the cap of one compile.
  int running_sources = std::numeric_limits<int>::max();
};

}  // namespace kiln::daemon
