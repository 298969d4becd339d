#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/build/fair_queue.h"
#include "daemon/build/keyed_job.h"
#include "daemon/build/quota.h"

namespace kiln::daemon {

// These are the kinds of work, most urgent first. Each has a queue and a quota of its own, so that
// no amount of one takes room from another.
enum class Lane {
  kLiveKernel,
  kLiveSource,
  kAhead,  // A serving process is about to ask for these built-in kernels.
  kPrewarmKernel,
  kPrewarmSource,
};

// Runs one job for each key, however many ask. A job belongs to no caller: it goes on when they
// leave.
//
// A job cannot be interrupted and a user's source can take minutes, so priority alone would not
// keep a live request from waiting. Two spare workers do. One runs a built-in kernel if no live one
// is running, and the other runs the source of a user who has none running. It is thread-safe.
class CompileQueue {
 public:
  struct Limits {
    // Each lane has these to itself.
    Quota::Limit kernel_slots = {4096, 8192, 32768};
    Quota::Limit source_slots = {1024, 1024, 4096};
    // This is as many as the memory has room for.
    int running_sources = std::numeric_limits<int>::max();
  };

  struct Submission {
    std::string key;
    Lane lane = Lane::kLiveKernel;
    Account account;
    int64_t slots = 1;   // They count against the lane's quota.
    int head_start = 0;  // See FairQueue::Push.
    std::function<Outcome()> run;
  };

  struct Load {
    int64_t queued = 0;
    int64_t running = 0;
  };

  CompileQueue(int workers, const Limits& limits);
  // Waits for the running jobs.
  ~CompileQueue();

  // Starts a job or joins one. A joiner also gives a queued job a place in its own line, so that it
  // waits behind neither a slower lane nor another's backlog. It fails with ResourceExhausted if
  // full.
  absl::StatusOr<FutureOutcome> Submit(Submission submission);

  // Ends, as Unavailable, the queued jobs that stand in no lane more urgent than `from`.
  void DropQueued(Lane from);

  Load load();

 private:
  struct SharedJob {
    std::string key;
    std::function<Outcome()> run;  // It is empty once a thread has taken it.
    std::set<std::pair<Lane, int64_t>> lines;
    std::promise<Outcome> promise;
    FutureOutcome outcome = promise.get_future().share();
  };
  struct Place {
    std::weak_ptr<SharedJob> job;
    Lane lane;
    Account account;
    int64_t slots;
  };
  struct LaneQueue {
    explicit LaneQueue(Quota::Limit limit) : slots(limit) {}
    Quota slots;
    FairQueue<Place> places;
  };
  using Running = std::multiset<std::pair<Lane, uint32_t>>;  // Each has its lane and its user.

  bool MayStart(Lane lane, uint32_t uid) const;
  std::optional<Place> TakeNext();
  void Work();

  const int workers_;
  const int max_running_sources_;
  std::mutex mutex_;  // Guards all below but the threads.
  std::condition_variable wake_;
  std::map<Lane, LaneQueue> queues_;
  std::unordered_map<std::string, std::shared_ptr<SharedJob>> jobs_;
  Running running_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace kiln::daemon
