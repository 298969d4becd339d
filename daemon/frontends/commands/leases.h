#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "base/lru_cache.h"
#include "cache/artifact_key.h"

namespace kiln::commands {

using Clock = std::chrono::steady_clock;

struct Resources {
  int cores = 0;
  int64_t memory_bytes = 0;
};

// Decides who may build, and when. Each command has one builder at a time, and the builds that run
// fit the node together. It is thread-safe.
//
// A lease is claimed, then admitted, and then lasts for as long as it is renewed. Clients could
// compile without one, so this only has to keep order among those who cooperate, and to let none of
// them hold up another scope.
class Leases {
 public:
  using Id = uint64_t;
  // It returns true when the caller should stop waiting.
  using GiveUp = absl::FunctionRef<bool()>;

  struct Options {
    // Zero means all of the node's cores, and half of its memory.
    Resources budget;
    // A holder that is silent for this long has been stopped or cut off.
    Clock::duration lapse = std::chrono::seconds(10);
    // A holder that takes this long is stuck.
    Clock::duration longest = std::chrono::hours(1);
  };
  struct Load {
    int64_t running = 0;
    int64_t queued = 0;
  };

  explicit Leases(Options options);

  // A command is a source key, with its scope in place of the compiler build. If someone holds its
  // lease, this waits for that to end and returns nothing, since the result may then be there.
  std::optional<Id> Claim(const cache::Query& command, GiveUp give_up);
  // Waits until the node has room. `waited` is how long the asker had waited before this call.
  bool Admit(Id id, Resources needs, Clock::duration waited, GiveUp give_up);
  // Returns the lease's command, or nothing if the lease has ended.
  std::optional<cache::Query> Renew(Id id);
  // Returns false if the lease outlasts the wait.
  bool AwaitEnd(Id id, GiveUp give_up);
  void End(Id id);
  // Lets all who ask for this command in the next while build side by side. It is for one that
  // leaves no result to wait for.
  void StopMerging(const cache::Query& command);

  Load load();

 private:
  enum class State { kClaimed, kQueued, kRunning };
  struct Lease {
    cache::Query command;
    State state = State::kClaimed;
    Resources needs;
    Clock::time_point asked;
    // These two are set once it runs.
    Clock::time_point started;
    Clock::time_point renewed;
  };

  // Returns whether `done` came true. It is called under the lock, with lapsed leases gone.
  bool Await(std::unique_lock<std::mutex>& lock, absl::FunctionRef<bool()> done, GiveUp give_up);
  void DropLapsed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool MayStart(const Lease& lease) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Id, Lease> leases_ ABSL_GUARDED_BY(mutex_);
  LruCache<Clock::time_point> unmerged_until_{4096};
};

}  // namespace kiln::commands
