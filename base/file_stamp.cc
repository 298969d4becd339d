#include "base/file_stamp.h"

#include <chrono>
#include <ctime>
#include <thread>

namespace kiln {
namespace {

int64_t Nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

int64_t Now(clockid_t clock) {
  timespec now = {};
  clock_gettime(clock, &now);
  return Nanoseconds(now);
}

}  // namespace

FileStamp::FileStamp(const struct stat& status)
    : inode(status.st_ino),
      size(status.st_size),
      modified_ns(Nanoseconds(status.st_mtim)),
      changed_ns(Nanoseconds(status.st_ctim)) {}

FileStamp FileStamp::Of(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? FileStamp(status) : FileStamp();
}

bool FileStamp::Settled() const {
  constexpr std::chrono::seconds kCoarsestFileTime(2);
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(changed_ns);
  // An edit made now cannot reproduce a time that lies well in the future, either.
  return std::chrono::abs(age) > kCoarsestFileTime;
}

// Linux stamps a file by the coarse clock or, since 6.13, by the exact one, which is ahead of it.
int64_t FenceFileTimes() {
  const int64_t fence = Now(CLOCK_REALTIME);
  // The second test ends the wait if the time is set back.
  while (Now(CLOCK_REALTIME_COARSE) <= fence && Now(CLOCK_REALTIME) >= fence) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return fence;
}

}  // namespace kiln
