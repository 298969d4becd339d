#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/build/builder.h"
#include "daemon/build/caller.h"
#include "daemon/build/compile_queue.h"
#include "daemon/build/counters.h"
#include "daemon/build/keyed_job.h"
#include "daemon/build/quota.h"
#include "daemon/build/tiers.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::daemon {

// This is the one path from a job to its artifact, for built-in kernels and users' sources alike:
// store, bundles, then one shared build. Hits are served on the caller's thread, so they never wait
// for a worker. It is thread-safe.
class Provider {
 public:
  using Jobs = std::span<const std::shared_ptr<const KeyedJob>>;

  struct Limits {
    // A user's source takes a slot, and one more for each 64 KiB of its text.
    CompileQueue::Limits queue;
    // A call that waits holds a thread, and a source counts once more for each 256 KiB.
    Quota::Limit live_kernel_waits = {512, 1024, 2048};
    Quota::Limit other_waits = {512, 512, 1024};
    std::chrono::milliseconds error_memory = std::chrono::seconds(30);
  };

  Provider(Tiers& tiers, compiler::Compiler& compiler, const Limits& limits);

  // Returns one outcome for each job. The misses are built in parallel, and go on if the caller
  // leaves. `before_waiting` is called once they are queued, and is told whether there are any.
  std::vector<Outcome> FetchEach(Jobs jobs, const v1::FetchOptions& options, const Caller& caller,
                                 const std::function<void(bool missed)>& before_waiting = {});
  // Does the same, but returns only the first error if there is one.
  absl::StatusOr<std::vector<v1::Artifact>> FetchAll(Jobs jobs, const v1::FetchOptions& options,
                                                     const Caller& caller);

  // Queues the built-in kernels that are not at hand, as far as there is room, and counts neither
  // hits nor misses. Returns false if this node cannot build them for that driver.
  bool StartAhead(Jobs jobs, int driver_version, const Caller& caller);

  // Compiles a trivial kernel for `arch` as a live miss would, but past every cache and counter.
  absl::StatusOr<FutureOutcome> StartProbe(const std::string& arch, Account account);
  absl::Status Probe(const std::string& arch, const Caller& caller);

  struct Presence {
    std::string compiler_build;  // It is empty if the job's compiler is unusable.
    bool cached = false;
  };
  // Builds and counts nothing.
  Presence Peek(const KeyedJob& keyed);

  const Counters& counters() const { return counters_; }
  CompileQueue::Load load() { return queue_.load(); }
  void DropBackgroundWork() { queue_.DropQueued(Lane::kAhead); }

 private:
  absl::StatusOr<compiler::Identity> CompilerOf(const KeyedJob& keyed);
  std::optional<v1::Artifact> Lookup(const cache::Query& query, cache::Store::Use use);
  // A hit or a refusal goes to `outcome`, and the result is then not valid().
  FutureOutcome Begin(const std::shared_ptr<const KeyedJob>& keyed, const v1::FetchOptions& options,
                      const Caller& caller, Outcome& outcome);
  absl::StatusOr<FutureOutcome> Enqueue(const std::shared_ptr<const KeyedJob>& keyed,
                                        const compiler::Identity& identity, Lane lane,
                                        const Caller& caller);
  Outcome Await(const FutureOutcome& future, const KeyedJob& keyed, Lane lane,
                const Caller& caller);

  Tiers& tiers_;
  compiler::Compiler& compiler_;
  Counters counters_;
  Builder builder_;
  Quota live_kernel_waits_;
  Quota other_waits_;
  CompileQueue queue_;  // It comes last, since its threads use the rest.
};

}  // namespace kiln::daemon
