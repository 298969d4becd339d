#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/compiler/compiler.h"

namespace kiln::compiler {

struct Options {
  // This is a directory that is this compiler's alone, created if missing. It holds precompiled
  // headers and NVCC's files, which each start deletes, and remembered digests, which it keeps.
  std::string directory;
  // This is a CUDA toolkit, or the folder of NVIDIA's pip wheels. Empty means the first that works
  // and suits the GPU driver, of CUDA_HOME, CUDA_PATH, the nvcc on PATH, /usr/local/cuda and the
  // Python environments in sight.
  std::string toolkit;
  // 0 means one for each core that the affinity mask and the cgroup allow.
  int workers = 0;
  // These two limit one compile.
  std::chrono::milliseconds deadline = std::chrono::minutes(2);
  int64_t memory_limit_bytes = int64_t{4} << 30;
  // This covers all precompiled headers. The least recently used go first.
  int64_t pch_budget_bytes = int64_t{2} << 30;
  // Untrusted jobs then compile even where the kernel has no Landlock to confine them.
  bool allow_unconfined = false;
};

// Returns at once, and succeeds on a machine with no compiler: Identify() tells what is usable.
// Workers start when first needed, and end with the result or with this process.
absl::StatusOr<std::unique_ptr<Compiler>> StartCompiler(const Options& options);

// Workers are this same program, run again. So main() must begin with this call, which does not
// return in a worker.
void RunWorkerIfAsked(int argc, char** argv);

}  // namespace kiln::compiler
