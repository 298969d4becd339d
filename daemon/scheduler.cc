#include "daemon/scheduler.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln::daemon {

Scheduler::Scheduler(int threads, Quota::Limit slots) : slots_(slots) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back(&Scheduler::Work, this);
}

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  for (auto& [key, flight] : flights_) {
    flight->promise.set_value(absl::UnavailableError("kilnd is stopping"));
  }
}

absl::StatusOr<std::shared_future<Scheduler::Outcome>> Scheduler::Submit(Request request) {
  const std::lock_guard lock(mutex_);
  const auto known = flights_.find(request.key);
  std::shared_ptr<Flight> flight = known == flights_.end() ? nullptr : known->second;
  const std::pair line(request.priority, request.client);
  if (flight && (!flight->build || flight->lines.contains(line))) return flight->outcome;
  if (!slots_.TryTake(request.client, request.slots)) {
    if (flight) return flight->outcome;
    return absl::ResourceExhaustedError(
        absl::StrCat("the compile queue is full: it holds ", slots_.limit().per_client,
                     " compiles for one process and ", slots_.limit().total, " in all"));
  }
  if (!flight) {
    flight = flights_[request.key] = std::make_shared<Flight>();
    flight->key = std::move(request.key);
    flight->build = std::move(request.build);
  }
  flight->lines.insert(line);
  queue_.Push(request.priority, request.client, request.head_start,
              {flight, request.client, request.slots});
  wake_.notify_one();
  return flight->outcome;
}

void Scheduler::Work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const std::optional<Place> place = queue_.Pop();
    if (!place) {
      wake_.wait(lock);
      continue;
    }
    slots_.Return(place->client, place->slots);
    const std::shared_ptr<Flight> flight = place->flight.lock();
    if (!flight || !flight->build) continue;  // Another of its places came first.
    const std::function<Outcome()> build = std::exchange(flight->build, nullptr);
    ++running_;
    lock.unlock();
    Outcome outcome = build();
    lock.lock();
    --running_;
    flights_.erase(flight->key);
    flight->promise.set_value(std::move(outcome));
  }
}

Scheduler::Load Scheduler::load() {
  const std::lock_guard lock(mutex_);
  return {std::ssize(flights_) - running_, running_};
}

}  // namespace kiln::daemon
