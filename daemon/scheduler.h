#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/fair_queue.h"
#include "daemon/quota.h"
#include "kiln/v1/artifact.pb.h"

namespace kiln::daemon {

// Runs builds on a fixed number of threads, one flight for each key however many ask. A flight
// belongs to no caller: it goes on when they leave. Thread-safe.
class Scheduler {
 public:
  using Outcome = absl::StatusOr<v1::Artifact>;

  struct Request {
    std::string key;
    Priority priority = Priority::kLive;
    int64_t client = 0;
    int64_t slots = 1;   // Of the queue's quota.
    int head_start = 0;  // See FairQueue::Push.
    std::function<Outcome()> build;
  };

  struct Load {
    int64_t queued = 0;
    int64_t running = 0;
  };

  Scheduler(int threads, Quota::Limit slots);
  // Waits for the running builds. The queued ones end as Unavailable.
  ~Scheduler();

  // Starts a flight or joins one. A joiner also gives a queued flight a place in its own line, so
  // that it waits behind neither prewarming nor another client. ResourceExhausted if full.
  absl::StatusOr<std::shared_future<Outcome>> Submit(Request request);

  Load load();

 private:
  struct Flight {
    std::string key;
    std::function<Outcome()> build;  // Empty once a thread has taken it.
    std::set<std::pair<Priority, int64_t>> lines;
    std::promise<Outcome> promise;
    std::shared_future<Outcome> outcome = promise.get_future().share();
  };
  struct Place {
    std::weak_ptr<Flight> flight;
    int64_t client;
    int64_t slots;
  };

  void Work();

  Quota slots_;
  std::mutex mutex_;
  std::condition_variable wake_;
  FairQueue<Place> queue_;
  std::unordered_map<std::string, std::shared_ptr<Flight>> flights_;
  int64_t running_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace kiln::daemon
