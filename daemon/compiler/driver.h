#pragma once

#include <string>
#include <vector>

#include "daemon/compiler/compiler.h"
#include "daemon/compiler/toolkit.h"
#include "daemon/compiler/worker_pool.h"

namespace kiln::compiler {

// What the drivers share.
struct DriverContext {
  Options options;
  Toolkit toolkit;
  std::string scratch_directory;
  // Users' sources run in a sandbox.
  bool confine = false;
  WorkerPool& pool;
};

// One installed compiler.
struct Installation {
  std::string name;  // "NVRTC" or "NVCC".
  int version = 0;
  // Every file that shapes its output.
  std::vector<std::string> binaries;
};

// Turns jobs into the workers' tasks for one compiler. Thread-safe.
class Driver {
 public:
  struct Compiled {
    wire::Result result;
    bool used_pch = false;
  };

  virtual ~Driver() = default;

  // FailedPrecondition if the compiler is missing or cannot run.
  virtual absl::StatusOr<Installation> Probe() = 0;
  // `installation` is what Probe() found. The result has PTX if the source is a user's.
  virtual absl::StatusOr<Compiled> Compile(const Job& job, const Installation& installation,
                                           Deadline deadline) = 0;
};

std::unique_ptr<Driver> MakeNvrtcDriver(const DriverContext& context);
std::unique_ptr<Driver> MakeNvccDriver(const DriverContext& context);

// The command-line flags of `job`, without its defines and with no path.
std::vector<std::string> CompilerFlags(const Job& job);

inline WorkerPool::Use WorkerUseFor(const Job& job) {
  return job.user ? WorkerPool::Use::kDisposable : WorkerPool::Use::kShared;
}

// In search order.
inline HeaderTrees TreesOf(const Job& job) {
  if (!job.user) return {};
  HeaderTrees trees = job.user->libraries;
  trees.insert(trees.end(), job.user->toolkit_headers.begin(), job.user->toolkit_headers.end());
  return trees;
}

}  // namespace kiln::compiler
