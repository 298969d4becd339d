#pragma once

#include <atomic>
#include <cstdint>

namespace kiln::daemon {

// These are outcomes since the daemon started. v1::StatsResponse says what each means.
struct Counters {
  std::atomic<int64_t> hits = 0;
  std::atomic<int64_t> bundle_hits = 0;
  std::atomic<int64_t> misses = 0;
  std::atomic<int64_t> launch_path_requests = 0;
  std::atomic<int64_t> launch_path_misses = 0;
  std::atomic<int64_t> refusals = 0;
  std::atomic<int64_t> compiles = 0;
  std::atomic<int64_t> compile_failures = 0;
  std::atomic<int64_t> compile_microseconds = 0;
  std::atomic<int64_t> pch_hits = 0;
};

}  // namespace kiln::daemon
