#include "daemon/compiler/pch_cache.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace kiln::compiler {

PchCache::Lookup PchCache::Find(const std::string& key) {
  constexpr std::chrono::minutes kRetryAfterFailure(1);
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  std::erase_if(entries_, [&](const auto& keyed) {
    const Entry& entry = keyed.second;
    return !entry.pch && !entry.building && now - entry.last_used > kRetryAfterFailure;
  });

  const auto [found, is_new] = entries_.try_emplace(key);
  Entry& entry = found->second;
  // A damaged header can crash NVRTC or, worse, not crash it.
  if (is_new || (entry.pch && FileStamp::Of(entry.pch->path()) != entry.pch->stamp)) {
    entry = {.building = true};
    return {.caller_builds = true};
  }
  if (entry.pch) entry.last_used = now;
  return {.ready = entry.pch};
}

void PchCache::Finish(const std::string& key, std::shared_ptr<const Pch> pch) {
  if (pch && pch->stamp.size > budget_bytes_) pch = nullptr;
  const std::lock_guard lock(mutex_);
  entries_[key] = {.pch = std::move(pch), .last_used = Clock::now()};
  Trim();
}

void PchCache::Discard(const std::string& key, const Pch& pch) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found != entries_.end() && found->second.pch.get() == &pch) entries_.erase(found);
}

void PchCache::DiscardThoseOfUsers() {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_,
                [](const auto& keyed) { return keyed.second.pch && keyed.second.pch->of_user; });
}

void PchCache::Trim() {
  std::vector<decltype(entries_)::iterator> built;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->second.pch) built.push_back(entry);
  }
  std::sort(built.begin(), built.end(),
            [](auto a, auto b) { return a->second.last_used > b->second.last_used; });
  int64_t bytes = 0;
  for (const auto entry : built) {
    bytes += entry->second.pch->stamp.size;
    if (bytes > budget_bytes_) entries_.erase(entry);
  }
}

}  // namespace kiln::compiler
