#include "daemon/build/scheduler.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln::daemon {
namespace {

constexpr int kSpareWorkers = 2;

bool IsLive(Lane lane) { return lane == Lane::kLiveKernel || lane == Lane::kLiveSource; }
bool IsSource(Lane lane) { return lane == Lane::kLiveSource || lane == Lane::kPrewarmSource; }

}  // namespace

Scheduler::Scheduler(int workers, const Limits& limits)
    : workers_(workers), max_running_sources_(limits.running_sources) {
  using enum Lane;
  for (const Lane lane : {kLiveKernel, kLiveSource, kAhead, kPrewarmKernel, kPrewarmSource}) {
    queues_.try_emplace(lane, IsSource(lane) ? limits.source_slots : limits.kernel_slots);
  }
  for (int i = 0; i < workers + kSpareWorkers; ++i) threads_.emplace_back(&Scheduler::Work, this);
}

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  DropQueued(Lane::kLiveKernel);
}

absl::StatusOr<std::shared_future<Scheduler::Outcome>> Scheduler::Submit(Request request) {
  const std::lock_guard lock(mutex_);
  const auto known = flights_.find(request.key);
  std::shared_ptr<Flight> flight = known == flights_.end() ? nullptr : known->second;
  // Where nothing is urgent a user's processes share one place, so repeating costs no room.
  const std::pair line(
      request.lane, IsLive(request.lane) ? request.account.process : int64_t{request.account.uid});
  if (flight && (!flight->build || flight->lines.contains(line))) return flight->outcome;
  Queue& queue = queues_.at(request.lane);
  if (!queue.slots.TryTake(request.account, request.slots)) {
    if (flight) return flight->outcome;
    return absl::ResourceExhaustedError(
        absl::StrCat("the compile queue is full: it holds ", queue.slots.Describe()));
  }
  if (!flight) {
    flight = flights_[request.key] = std::make_shared<Flight>();
    flight->key = std::move(request.key);
    flight->build = std::move(request.build);
  }
  flight->lines.insert(line);
  queue.places.Push(request.account, request.head_start,
                    {flight, request.lane, request.account, request.slots});
  wake_.notify_one();
  return flight->outcome;
}

void Scheduler::DropQueued(Lane from) {
  const std::lock_guard lock(mutex_);
  std::erase_if(flights_, [from](const auto& item) {
    Flight& flight = *item.second;
    if (!flight.build || flight.lines.begin()->first < from) return false;
    flight.promise.set_value(absl::UnavailableError("kilnd is stopping"));
    return true;
  });
}

bool Scheduler::MayStart(Lane lane, uint32_t uid) const {
  int live_kernels = 0;
  int sources = 0;
  int own_sources = 0;
  for (const auto& [its_lane, its_uid] : running_) {
    if (its_lane == Lane::kLiveKernel) ++live_kernels;
    if (IsSource(its_lane)) ++sources;
    if (IsSource(its_lane) && its_uid == uid) ++own_sources;
  }
  if (lane == Lane::kLiveKernel && live_kernels == 0) return true;
  if (IsSource(lane) && sources >= max_running_sources_) return false;
  if (lane == Lane::kLiveSource && own_sources == 0) {
    return std::ssize(running_) - std::min(live_kernels, 1) <= workers_;
  }
  // Where memory allows few sources, the last place is kept for a user who has none.
  if (IsSource(lane) && own_sources > 0 && sources + 1 == max_running_sources_) return false;
  return std::ssize(running_) < workers_;
}

std::optional<Scheduler::Place> Scheduler::TakeNext() {
  for (auto& [lane, queue] : queues_) {
    const auto may_go = [&](uint32_t uid) { return MayStart(lane, uid); };
    if (std::optional<Place> place = queue.places.Pop(may_go)) {
      queue.slots.Return(place->account, place->slots);
      return place;
    }
  }
  return std::nullopt;
}

void Scheduler::Work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const std::optional<Place> place = TakeNext();
    if (!place) {
      wake_.wait(lock);
      continue;
    }
    const std::shared_ptr<Flight> flight = place->flight.lock();
    if (!flight || !flight->build) continue;  // Another of its places came first.
    const std::function<Outcome()> build = std::exchange(flight->build, nullptr);
    const auto running = running_.emplace(place->lane, place->account.uid);
    wake_.notify_one();  // The end of one build can let two start.
    lock.unlock();
    Outcome outcome = build();
    lock.lock();
    running_.erase(running);
    flights_.erase(flight->key);
    flight->promise.set_value(std::move(outcome));
  }
}

Scheduler::Load Scheduler::load() {
  const std::lock_guard lock(mutex_);
  return {std::ssize(flights_) - std::ssize(running_), std::ssize(running_)};
}

}  // namespace kiln::daemon
