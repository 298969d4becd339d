#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/time/time.h"

namespace kiln::tools {

// Draws a bar on standard error, if that is a terminal, and erases it at the end. It is
// thread-safe.
class Progress {
 public:
  Progress(std::string activity, int64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Advance(int64_t steps = 1);

 private:
  void Draw(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string activity_;
  const int64_t total_;
  const bool visible_;
  const absl::Time start_;
  std::mutex mutex_;
  int64_t done_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time drawn_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln::tools
