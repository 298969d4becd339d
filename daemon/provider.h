#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/builder.h"
#include "daemon/caller.h"
#include "daemon/counters.h"
#include "daemon/order.h"
#include "daemon/quota.h"
#include "daemon/scheduler.h"
#include "daemon/tiers.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::daemon {

// The one path from an order to its artifact, for built-in kernels and users' sources alike: store,
// bundles, then one shared build. Hits are served on the caller's thread, so they never wait for a
// worker. Thread-safe.
class Provider {
 public:
  using Outcome = absl::StatusOr<v1::Artifact>;
  using Orders = std::span<const std::shared_ptr<const Order>>;

  struct Limits {
    // A job takes a slot, and one more for each 256 KiB of its source and headers.
    Quota::Limit queue_slots = {4096, 16384};
    // Each holds a thread.
    Quota::Limit waiting_calls = {512, 2048};
    std::chrono::milliseconds error_memory = std::chrono::seconds(30);
  };

  Provider(Tiers& tiers, compiler::Compiler& compiler, const Limits& limits);

  // One outcome for each order. The misses are built in parallel, and go on if the caller leaves.
  std::vector<Outcome> FetchEach(Orders orders, const v1::FetchOptions& options,
                                 const Caller& caller);
  // The same, or the first error.
  absl::StatusOr<std::vector<v1::Artifact>> FetchAll(Orders orders, const v1::FetchOptions& options,
                                                     const Caller& caller);

  struct Presence {
    std::string compiler_build;  // Empty if the order's compiler is unusable.
    bool cached = false;
  };
  // Builds and counts nothing.
  Presence Peek(const Order& order);

  const Counters& counters() const { return counters_; }
  Scheduler::Load load() { return scheduler_.load(); }

 private:
  using Flight = std::shared_future<Outcome>;

  absl::StatusOr<compiler::Identity> CompilerOf(const Order& order);
  std::optional<v1::Artifact> Lookup(const cache::Query& query, cache::Store::Use use);
  // A hit or a refusal goes to `outcome`, and the result is then not valid().
  Flight Begin(const std::shared_ptr<const Order>& order, const v1::FetchOptions& options,
               const Caller& caller, Outcome& outcome);
  Outcome Await(const Flight& flight, const Caller& caller);

  Tiers& tiers_;
  compiler::Compiler& compiler_;
  Counters counters_;
  Builder builder_;
  Quota waiting_calls_;
  Scheduler scheduler_;  // Last: its threads use the rest.
};

}  // namespace kiln::daemon
