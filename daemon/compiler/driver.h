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
  // Every file that shapes all of its output.
  std::vector<std::string> binaries;
  std::vector<std::string> implicit_headers;
  // The folders, none inside another, that it searches unasked.
  std::vector<std::string> system_headers;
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
  virtual void ForgetUsersHeaders() {}
};

std::unique_ptr<Driver> MakeNvrtcDriver(const DriverContext& context);
std::unique_ptr<Driver> MakeNvccDriver(const DriverContext& context);

// The command-line flags of `job`, without its defines and with no path.
std::vector<std::string> CompilerFlags(const Job& job);

// The ways to read a user's `job`, to be tried in order until one compiles. A source that names no
// dialect is C++17 if it can be, as it is to plain nvcc, and else C++20.
std::vector<Job> Readings(const Job& job);

// Whether a user's macro must precede what the compiler includes unasked. The others must follow
// it, since a name such as N would break those headers.
bool ConfiguresCompilersHeaders(const std::string& macro);

// A #define for each of the user's macros that precede those headers, or for each of the others.
enum class Defines { kEarly, kLate };
std::string DefineDirectives(const UserSource& user, Defines which);

inline WorkerPool::Use WorkerUseFor(const Job& job) {
  return job.user ? WorkerPool::Use::kDisposable : WorkerPool::Use::kShared;
}

// In search order, without the system's.
inline HeaderTrees TreesOf(const Job& job) {
  if (!job.user) return {};
  HeaderTrees trees = job.user->libraries;
  trees.insert(trees.end(), job.user->toolkit_headers.begin(), job.user->toolkit_headers.end());
  return trees;
}

// Every tree that the key of `job` covers.
inline HeaderTrees KeyedTrees(const Job& job) {
  HeaderTrees trees = TreesOf(job);
  if (job.user) {
    trees.insert(trees.end(), job.user->system_headers.begin(), job.user->system_headers.end());
  }
  return trees;
}

}  // namespace kiln::compiler
