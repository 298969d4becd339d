#include "daemon/build/compile_queue.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln::daemon {
namespace {

constexpr int kSpareWorkers = 2;

bool IsLive(Lane lane) { return lane == Lane::kLiveKernel || lane == Lane::kLiveSource; }
bool IsSource(Lane lane) { return lane == Lane::kLiveSource || lane == Lane::kPrewarmSource; }

}  // namespace

CompileQueue::CompileQueue(int workers, const Limits& limits)
    : workers_(workers), max_running_sources_(limits.running_sources) {
  using enum Lane;
  for (const Lane lane : {kLiveKernel, kLiveSource, kAhead, kPrewarmKernel, kPrewarmSource}) {
    queues_.try_emplace(lane, IsSource(lane) ? limits.source_slots : limits.kernel_slots);
  }
  for (int i = 0; i < workers + kSpareWorkers; ++i)
    threads_.emplace_back(&CompileQueue::Work, this);
}

CompileQueue::~CompileQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  DropQueued(Lane::kLiveKernel);
}

absl::StatusOr<FutureOutcome> CompileQueue::Submit(Submission submission) {
  const std::lock_guard lock(mutex_);
  const auto known = jobs_.find(submission.key);
  std::shared_ptr<SharedJob> job = known == jobs_.end() ? nullptr : known->second;
  // Where nothing is urgent a user's processes share one place, so repeating costs no room.
  const std::pair line(submission.lane, IsLive(submission.lane) ? submission.account.process
                                                                : int64_t{submission.account.uid});
  if (job && (!job->run || job->lines.contains(line))) return job->outcome;
  LaneQueue& queue = queues_.at(submission.lane);
  if (!queue.slots.TryTake(submission.account, submission.slots)) {
    if (job) return job->outcome;
    return absl::ResourceExhaustedError(
        absl::StrCat("the compile queue is full: it holds ", queue.slots.Describe()));
  }
  if (!job) {
    job = jobs_[submission.key] = std::make_shared<SharedJob>();
    job->key = std::move(submission.key);
    job->run = std::move(submission.run);
  }
  job->lines.insert(line);
  queue.places.Push(submission.account, submission.head_start,
                    {job, submission.lane, submission.account, submission.slots});
  wake_.notify_one();
  return job->outcome;
}

void CompileQueue::DropQueued(Lane from) {
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [from](const auto& item) {
    SharedJob& job = *item.second;
    if (!job.run || job.lines.begin()->first < from) return false;
    job.promise.set_value(absl::UnavailableError("kilnd is stopping"));
    return true;
  });
}

bool CompileQueue::MayStart(Lane lane, uint32_t uid) const {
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

std::optional<CompileQueue::Place> CompileQueue::TakeNext() {
  for (auto& [lane, queue] : queues_) {
    const auto may_go = [this, lane = lane](uint32_t uid) { return MayStart(lane, uid); };
    if (std::optional<Place> place = queue.places.Pop(may_go)) {
      queue.slots.Return(place->account, place->slots);
      return place;
    }
  }
  return std::nullopt;
}

void CompileQueue::Work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const std::optional<Place> place = TakeNext();
    if (!place) {
      wake_.wait(lock);
      continue;
    }
    const std::shared_ptr<SharedJob> job = place->job.lock();
    if (!job || !job->run) continue;  // Another of its places came first.
    const std::function<Outcome()> run = std::exchange(job->run, nullptr);
    const auto running = running_.emplace(place->lane, place->account.uid);
    wake_.notify_one();  // The end of one job can let two start.
    lock.unlock();
    Outcome outcome = run();
    lock.lock();
    running_.erase(running);
    jobs_.erase(job->key);
    job->promise.set_value(std::move(outcome));
  }
}

CompileQueue::Load CompileQueue::load() {
  const std::lock_guard lock(mutex_);
  return {std::ssize(jobs_) - std::ssize(running_), std::ssize(running_)};
}

}  // namespace kiln::daemon
