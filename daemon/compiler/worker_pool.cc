#include "daemon/compiler/worker_pool.h"

#include <sys/wait.h>

#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/compiler/reports.h"

namespace kiln::compiler {

class WorkerPool::Worker {
 public:
  Worker(std::shared_ptr<ForkServer> server, pid_t pid, MessageSocket socket)
      : server_(std::move(server)), pid_(pid), socket_(std::move(socket)) {}
  ~Worker() {
    if (pid_ != 0) Stop();
  }

  bool alive() const { return !socket_.PeerHasGone() && server_->alive(); }

  absl::Status Exchange(const wire::Invocation& invocation, wire::Result& result,
                        Deadline deadline) {
    KILN_RETURN_IF_ERROR(socket_.Send(invocation, deadline));
    return socket_.Receive(result, deadline);
  }

  // Returns how the process ended, in words.
  std::string Stop() {
    const int status = server_->Stop(std::exchange(pid_, 0));
    const char* signal = WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status)) : nullptr;
    return signal != nullptr ? absl::StrCat("SIG", signal)
                             : absl::StrCat("exit status ", WEXITSTATUS(status));
  }

 private:
  const std::shared_ptr<ForkServer> server_;
  pid_t pid_;
  MessageSocket socket_;
};

WorkerPool::WorkerPool(const Options& options, wire::Setup setup)
    : time_limit_(options.deadline), max_idle_(options.workers + 1), setup_(std::move(setup)) {}

WorkerPool::~WorkerPool() = default;

absl::StatusOr<wire::Hello> WorkerPool::Hello() {
  KILN_ASSIGN_OR_RETURN(const auto server, Server());
  return server->hello();
}

absl::StatusOr<wire::Result> WorkerPool::Run(const wire::Invocation& invocation, Use use,
                                             Deadline deadline) {
  std::unique_ptr<Worker> worker = use == Use::kShared ? TakeIdleWorker() : nullptr;
  if (worker == nullptr) {
    KILN_ASSIGN_OR_RETURN(worker, StartWorker());
  }
  wire::Result result;
  const absl::Status exchange = worker->Exchange(invocation, result, deadline);
  if (absl::IsDeadlineExceeded(exchange)) {
    return absl::DeadlineExceededError(
        absl::StrCat("the compile was stopped at its time limit of ",
                     std::chrono::duration<double>(time_limit_).count(), " s"));
  }
  if (!exchange.ok()) return absl::AbortedError("the compiler crashed (" + worker->Stop() + ")");
  KILN_RETURN_IF_ERROR(Verdict(result));
  if (use == Use::kShared) {
    const std::lock_guard lock(idle_mutex_);
    if (std::ssize(idle_) < max_idle_) idle_.push_back(std::move(worker));
  }
  return result;
}

absl::Status WorkerPool::Verdict(const wire::Result& result) const {
  switch (result.outcome()) {
    case wire::Result::SUCCEEDED:
    case wire::Result::REJECTED:
      return absl::OkStatus();
    case wire::Result::OUT_OF_MEMORY:
      return absl::ResourceExhaustedError(
          absl::StrCat("the compile was stopped at its memory limit of ",
                       setup_.memory_limit_bytes() >> 20, " MiB\n", ReadableLog(result.log())));
    default:
      return absl::UnavailableError("the compiler failed: " + ReadableLog(result.log()));
  }
}

absl::StatusOr<std::shared_ptr<ForkServer>> WorkerPool::Server() {
  const std::lock_guard lock(server_mutex_);
  if (server_ == nullptr || !server_->alive()) {
    KILN_ASSIGN_OR_RETURN(server_, ForkServer::Start(setup_));
  }
  return server_;
}

absl::StatusOr<std::unique_ptr<WorkerPool::Worker>> WorkerPool::StartWorker() {
  KILN_ASSIGN_OR_RETURN(auto server, Server());
  KILN_ASSIGN_OR_RETURN(auto ends, MessageSocket::Open());
  KILN_ASSIGN_OR_RETURN(const pid_t pid, server->Fork(std::move(ends.second)));
  return std::make_unique<Worker>(std::move(server), pid, std::move(ends.first));
}

// The most recently used worker is the warmest. One that died while idle costs no request.
std::unique_ptr<WorkerPool::Worker> WorkerPool::TakeIdleWorker() {
  const std::lock_guard lock(idle_mutex_);
  while (!idle_.empty()) {
    std::unique_ptr<Worker> worker = std::move(idle_.back());
    idle_.pop_back();
    if (worker->alive()) return worker;
  }
  return nullptr;
}

}  // namespace kiln::compiler
