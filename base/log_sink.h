#pragma once

#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>

#include "absl/base/thread_annotations.h"

namespace kiln::log {

// Writes lines to standard error from a thread of its own, so that a reader that stalls holds up
// nobody. A caller normally waits for its line, which then survives a crash. Once a wait has run
// out, callers only queue their lines, or drop them, until the reader has caught up. It is
// thread-safe, and never destroyed, since its thread may be stuck in a write.
class StderrSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  StderrSink();

  // Returns how many lines were dropped since the last call, or 0 while the reader is still behind.
  int64_t TakeDropped();

 private:
  void sink_it_(const spdlog::details::log_msg& message) override;
  // Waits a moment for the queued lines.
  void flush_() override;
  [[noreturn]] void WriteForever();

  std::mutex queue_mutex_;
  std::condition_variable queued_;
  std::condition_variable written_;
  std::string queue_ ABSL_GUARDED_BY(queue_mutex_);
  int64_t queued_lines_ ABSL_GUARDED_BY(queue_mutex_) = 0;
  int64_t written_lines_ ABSL_GUARDED_BY(queue_mutex_) = 0;
  int64_t dropped_lines_ ABSL_GUARDED_BY(queue_mutex_) = 0;
  bool stalled_ ABSL_GUARDED_BY(queue_mutex_) = false;
};

}  // namespace kiln::log
