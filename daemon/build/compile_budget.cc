#include "daemon/build/compile_budget.h"

#include <algorithm>

namespace kiln::daemon {
namespace {

constexpr int64_t kDaemonBytes = int64_t{1} << 30;
// This is what a worker comes to hold, busy or idle, once it has compiled built-in kernels.
constexpr int64_t kKernelWorkerBytes = int64_t{384} << 20;
// The cap applies to built-in kernels as well, and they must still compile.
constexpr int64_t kLeastCompileMemory = int64_t{512} << 20;

}  // namespace

CompileBudget CompileBudget::Within(int cores, std::optional<int64_t> memory_limit,
                                    const compiler::Options& asked) {
  CompileBudget budget = {asked.workers > 0 ? asked.workers : cores, asked.memory_limit_bytes};
  if (!memory_limit) return budget;

  // Built-in kernels may have half, and the queue's spare worker is among them.
  const int64_t for_compiles = *memory_limit - std::min(kDaemonBytes, *memory_limit / 4);
  if (asked.workers == 0) {
    budget.workers =
        static_cast<int>(std::clamp<int64_t>(for_compiles / 2 / kKernelWorkerBytes - 1, 1, cores));
  }
  const int64_t for_sources = for_compiles - (budget.workers + 1) * kKernelWorkerBytes;
  budget.compile_memory =
      std::min(budget.compile_memory, std::max(for_sources, kLeastCompileMemory));
  budget.running_sources = static_cast<int>(
      std::clamp<int64_t>(for_sources / budget.compile_memory, 1, budget.running_sources));
  return budget;
}

}  // namespace kiln::daemon
