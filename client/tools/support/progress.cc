#include "client/tools/support/progress.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

namespace kiln::tools {
namespace {

constexpr absl::string_view kEraseLine = "\r\x1b[K";

}  // namespace

Progress::Progress(std::string activity, int64_t total)
    : activity_(std::move(activity)),
      total_(total),
      visible_(total > 0 && isatty(STDERR_FILENO) != 0),
      start_(absl::Now()) {
  Advance(0);
}

Progress::~Progress() {
  if (visible_) std::cerr << kEraseLine;
}

void Progress::Advance(int64_t steps) {
  const std::lock_guard lock(mutex_);
  done_ = std::min(done_ + steps, total_);
  const absl::Time now = absl::Now();
  if (visible_ && now - drawn_ > absl::Milliseconds(50)) Draw(now);
}

void Progress::Draw(absl::Time now) {
  constexpr int kWidth = 30;
  drawn_ = now;
  std::string line = absl::StrFormat("%s%s [%-*s] %d/%d", kEraseLine, activity_, kWidth,
                                     std::string(kWidth * done_ / total_, '#'), done_, total_);
  if (done_ > 0) {
    const absl::Duration left = (now - start_) * (total_ - done_) / done_;
    absl::StrAppendFormat(&line, ", %s left", FormatDuration(Ceil(left, absl::Seconds(1))));
  }
  std::cerr << line;
}

}  // namespace kiln::tools
