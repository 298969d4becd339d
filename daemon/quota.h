#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>

namespace kiln::daemon {

// A limit on something in all, with a lower one for each client. Thread-safe.
class Quota {
 public:
  struct Limit {
    int64_t per_client;
    int64_t total;
  };

  explicit Quota(Limit limit) : limit_(limit) {}

  [[nodiscard]] bool TryTake(int64_t client, int64_t amount) {
    const std::lock_guard lock(mutex_);
    const auto holder = held_.find(client);
    const int64_t held = holder == held_.end() ? 0 : holder->second;
    if (held + amount > limit_.per_client || total_ + amount > limit_.total) return false;
    held_[client] += amount;
    total_ += amount;
    return true;
  }

  void Return(int64_t client, int64_t amount) {
    const std::lock_guard lock(mutex_);
    total_ -= amount;
    int64_t& held = held_[client];
    held -= amount;
    if (held == 0) held_.erase(client);
  }

  const Limit& limit() const { return limit_; }

 private:
  const Limit limit_;
  std::mutex mutex_;
  std::unordered_map<int64_t, int64_t> held_;
  int64_t total_ = 0;
};

}  // namespace kiln::daemon
