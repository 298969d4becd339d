#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "daemon/build/caller.h"

namespace kiln::daemon {

// This is a limit on something in all, with lower ones for each user and each process. It is
// thread-safe.
class Quota {
 public:
  struct Limit {
    int64_t per_process;
    int64_t per_user;
    int64_t total;
  };

  explicit Quota(Limit limit) : limit_(limit) {}

  [[nodiscard]] bool TryTake(Account account, int64_t amount) {
    const std::lock_guard lock(mutex_);
    Add(account, amount);
    if (by_process_[account.process] <= limit_.per_process &&
        by_user_[account.uid] <= limit_.per_user && total_ <= limit_.total) {
      return true;
    }
    Add(account, -amount);
    return false;
  }

  void Return(Account account, int64_t amount) {
    const std::lock_guard lock(mutex_);
    Add(account, -amount);
  }

  std::string Describe() const {
    return absl::StrCat(limit_.per_process, " for one process, ", limit_.per_user,
                        " for one user and ", limit_.total, " in all");
  }

 private:
  void Add(Account account, int64_t amount) {
    total_ += amount;
    const auto add_to = [amount](auto& amounts, const auto& holder) {
      amounts[holder] += amount;
      if (amounts[holder] == 0) amounts.erase(holder);
    };
    add_to(by_process_, account.process);
    add_to(by_user_, account.uid);
  }

  const Limit limit_;
  std::mutex mutex_;  // Guards what is held.
  std::unordered_map<int64_t, int64_t> by_process_;
  std::unordered_map<uint32_t, int64_t> by_user_;
  int64_t total_ = 0;
};

}  // namespace kiln::daemon
