#include "base/file_stamp.h"

#include <chrono>

namespace kiln {
namespace {

int64_t Nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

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

}  // namespace kiln
