#pragma once

#include <cstdint>
#include <limits>

#include "absl/status/statusor.h"
#include "cache/sqlite.h"

// These choose which entry leaves a full store. Of the built-in kernels and the users' kernels, the
// side that holds more bytes gives way, and among users the one who holds most, with its least
// recently used entry. So anyone may use free room, while the built-in kernels are sure of half of
// the store and each user of an even part of the other half. Pinned entries neither leave nor count
// for a side.
namespace kiln::cache {

struct EvictionGoal {
  int64_t max_bytes = 0;
  // It stops at an entry that was used at this time or later.
  int64_t used_before_us = std::numeric_limits<int64_t>::max();
  // It stops once it has freed this much.
  int64_t batch_bytes = std::numeric_limits<int64_t>::max();
};

struct Evicted {
  int64_t entries = 0;
  int64_t bytes = 0;
  bool met_later_use = false;
};

// Both run within the caller's transaction.
absl::StatusOr<Evicted> EvictByShare(sql::Connection& sql, const EvictionGoal& goal);
// Evicts whatever is unpinned and was last used before the goal's time, however empty the store is.
absl::StatusOr<Evicted> EvictByAge(sql::Connection& sql, const EvictionGoal& goal);

}  // namespace kiln::cache
