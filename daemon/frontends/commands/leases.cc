#include "daemon/frontends/commands/leases.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <random>
#include <tuple>

namespace kiln::commands {
namespace {

constexpr std::chrono::milliseconds kGiveUpPoll(50);
constexpr std::chrono::seconds kUnmergedTime(30);

// Clients compile outside the daemon's cgroup, so its limits say nothing of them.
Leases::Options WithNodeDefaults(Leases::Options options) {
  Resources& budget = options.budget;
  if (budget.cores == 0) budget.cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  if (budget.memory_bytes == 0) {
    budget.memory_bytes = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
  }
  return options;
}

int64_t FreeMemoryOfNode() {
  std::ifstream table("/proc/meminfo");
  std::string name;
  for (int64_t kibibytes = 0; table >> name >> kibibytes; table.ignore(64, '\n')) {
    if (name == "MemAvailable:") return kibibytes << 10;
  }
  return std::numeric_limits<int64_t>::max();
}

std::string NameOf(const cache::Query& command) {
  return command.source_key + command.compiler_build;
}

}  // namespace

Leases::Leases(Options options) : options_(WithNodeDefaults(options)) {}

void Leases::DropLapsed() {
  const Clock::time_point now = Clock::now();
  std::erase_if(leases_, [&](const auto& item) {
    const Lease& lease = item.second;
    return lease.state == State::kRunning &&
           (now > lease.renewed + options_.lapse || now > lease.started + options_.longest);
  });
}

bool Leases::Await(std::unique_lock<std::mutex>& lock, absl::FunctionRef<bool()> done,
                   GiveUp give_up) {
  for (;; changed_.wait_for(lock, kGiveUpPoll)) {
    DropLapsed();
    if (done()) return true;
    if (give_up()) return false;
  }
}

std::optional<Leases::Id> Leases::Claim(const cache::Query& command, GiveUp give_up) {
  const bool merging =
      Clock::now() >= unmerged_until_.Find(NameOf(command)).value_or(Clock::time_point());
  std::unique_lock lock(mutex_);
  const auto holder = std::ranges::find_if(leases_, [&](const auto& item) {
    const cache::Query& held = item.second.command;
    return held.source_key == command.source_key && held.compiler_build == command.compiler_build;
  });
  if (merging && holder != leases_.end()) {
    const Id held = holder->first;
    lock.unlock();
    AwaitEnd(held, give_up);
    return std::nullopt;
  }
  // Knowing the id is the right to renew or end a lease, so it cannot be guessed.
  std::random_device random;
  const Id id = std::uniform_int_distribution<Id>(1)(random);
  leases_[id].command = command;
  return id;
}

// A scope with nothing running starts at once. Otherwise the next in line is from the scope with
// the fewest running, then the smallest, since an engine is usually blocked on a small one.
bool Leases::MayStart(const Lease& lease) const {
  Resources taken = lease.needs;
  std::map<std::string, int> running;
  for (const auto& [id, other] : leases_) {
    if (other.state != State::kRunning || other.needs.cores == 0) continue;
    taken.cores += other.needs.cores;
    taken.memory_bytes += other.needs.memory_bytes;
    ++running[other.command.compiler_build];
  }
  if (lease.needs.cores == 0 || running[lease.command.compiler_build] == 0) return true;
  if (taken.cores > options_.budget.cores || taken.memory_bytes > options_.budget.memory_bytes) {
    return false;
  }
  const auto rank = [&](const Lease& queued) {
    return std::tuple(running[queued.command.compiler_build], queued.needs.memory_bytes,
                      queued.asked);
  };
  const auto goes_first = [&](const auto& item) {
    return item.second.state == State::kQueued && rank(item.second) < rank(lease);
  };
  return std::ranges::none_of(leases_, goes_first) &&
         lease.needs.memory_bytes <= FreeMemoryOfNode();
}

bool Leases::Admit(Id id, Resources needs, Clock::duration waited, GiveUp give_up) {
  std::unique_lock lock(mutex_);
  Lease& lease = leases_.at(id);
  lease.state = State::kQueued;
  lease.needs = needs;
  lease.asked = Clock::now() - waited;
  const auto may_start = [&] { return MayStart(lease); };
  if (!Await(lock, may_start, give_up)) return false;
  lease.state = State::kRunning;
  lease.started = lease.renewed = Clock::now();
  changed_.notify_all();
  return true;
}

std::optional<cache::Query> Leases::Renew(Id id) {
  const std::lock_guard lock(mutex_);
  DropLapsed();
  const auto found = leases_.find(id);
  if (found == leases_.end()) return std::nullopt;
  found->second.renewed = Clock::now();
  return found->second.command;
}

bool Leases::AwaitEnd(Id id, GiveUp give_up) {
  std::unique_lock lock(mutex_);
  const auto ended = [&] { return !leases_.contains(id); };
  return Await(lock, ended, give_up);
}

void Leases::End(Id id) {
  const std::lock_guard lock(mutex_);
  leases_.erase(id);
  changed_.notify_all();
}

void Leases::StopMerging(const cache::Query& command) {
  unmerged_until_.Insert(NameOf(command), Clock::now() + kUnmergedTime, 1);
}

Leases::Load Leases::load() {
  const std::lock_guard lock(mutex_);
  DropLapsed();
  Load load;
  for (const auto& [id, lease] : leases_) {
    load.running += lease.state == State::kRunning ? 1 : 0;
    load.queued += lease.state == State::kQueued ? 1 : 0;
  }
  return load;
}

}  // namespace kiln::commands
