#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "cache/owner.h"

namespace kiln::daemon {

// What limits and turns count by.
struct Account {
  uint32_t uid = 0;
  int64_t process = 0;
};

// Who is behind a call, by the kernel's word.
struct Caller {
  // One value for each process.
  int64_t process = 0;
  uint32_t uid = 0;
  bool admin = false;
  // True once the caller has hung up or passed its deadline.
  std::function<bool()> gone = [] { return false; };
  // If the call replays the history: who made the request, and when they last did.
  std::optional<cache::Claim> replayed;

  Account account() const { return {uid, process}; }
};

}  // namespace kiln::daemon
