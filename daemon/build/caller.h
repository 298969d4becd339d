#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "cache/owner.h"

namespace kiln::daemon {

// Limits and turns count by account.
struct Account {
  uint32_t uid = 0;
  int64_t process = 0;
};

// This is who is behind a call, by the kernel's word.
struct Caller {
  // Each process has one value.
  int64_t process = 0;
  uint32_t uid = 0;
  bool admin = false;
  // It returns true once the caller has hung up or passed its deadline.
  std::function<bool()> gone = [] { return false; };
  // If the call replays the history, this says who made the request, and when they last did.
  std::optional<cache::Claim> replayed;

  Account account() const { return {uid, process}; }
};

}  // namespace kiln::daemon
