#include "base/log_sink.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include "base/files.h"

namespace kiln::log {
namespace {

constexpr size_t kMaxQueuedBytes = size_t{1} << 20;
constexpr std::chrono::milliseconds kLinePatience(100);
constexpr std::chrono::seconds kFlushPatience(1);

}  // namespace

StderrSink::StderrSink() {
  // The thread inherits a full mask, so it never takes a signal that another thread waits for.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(&StderrSink::WriteForever, this).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

int64_t StderrSink::TakeDropped() {
  const std::lock_guard lock(queue_mutex_);
  return stalled_ ? 0 : std::exchange(dropped_lines_, 0);
}

void StderrSink::sink_it_(const spdlog::details::log_msg& message) {
  std::unique_lock lock(queue_mutex_);
  if (queue_.size() > kMaxQueuedBytes) {
    ++dropped_lines_;
    return;
  }
  spdlog::memory_buf_t line;
  formatter_->format(message, line);
  queue_.append(line.data(), line.size());
  const int64_t number = ++queued_lines_;
  queued_.notify_one();
  if (!written_.wait_for(lock, kLinePatience,
                         [&] { return stalled_ || written_lines_ >= number; })) {
    stalled_ = true;
  }
}

void StderrSink::flush_() {
  std::unique_lock lock(queue_mutex_);
  written_.wait_for(lock, kFlushPatience, [this] { return written_lines_ == queued_lines_; });
}

void StderrSink::WriteForever() {
  std::unique_lock lock(queue_mutex_);
  for (;;) {
    queued_.wait(lock, [this] { return !queue_.empty(); });
    const std::string lines = std::exchange(queue_, {});
    const int64_t last = queued_lines_;
    lock.unlock();
    WriteAll(STDERR_FILENO, lines);  // There is nowhere to report a failure.
    lock.lock();
    written_lines_ = last;
    if (queue_.empty()) stalled_ = false;
    written_.notify_all();
  }
}

}  // namespace kiln::log
