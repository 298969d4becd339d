#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "daemon/compiler/fork_server.h"
#include "daemon/compiler/start.h"

namespace kiln::compiler {

// Runs invocations in worker processes, which it starts when none is idle. It is thread-safe.
class WorkerPool {
 public:
  // A shared worker serves invocation after invocation. A disposable one is a fresh fork that has
  // seen no other source, and ends with its invocation.
  enum class Use { kShared, kDisposable };

  WorkerPool(const Options& options, wire::Setup setup);
  ~WorkerPool();

  absl::StatusOr<wire::Hello> Hello();

  // The result has succeeded or been rejected. Any other ending is an error, and costs the worker
  // its life: DeadlineExceeded, ResourceExhausted (memory), Aborted (a crash) or Unavailable.
  absl::StatusOr<wire::Result> Run(const wire::Invocation& invocation, Use use, Deadline deadline);

 private:
  class Worker;

  absl::StatusOr<std::shared_ptr<ForkServer>> Server();
  absl::StatusOr<std::unique_ptr<Worker>> StartWorker();
  std::unique_ptr<Worker> TakeIdleWorker();
  absl::Status Verdict(const wire::Result& result) const;

  const std::chrono::milliseconds time_limit_;
  const int max_idle_;
  const wire::Setup setup_;

  std::mutex server_mutex_;  // Guards server_.
  std::shared_ptr<ForkServer> server_;

  std::mutex idle_mutex_;  // Guards idle_.
  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace kiln::compiler
