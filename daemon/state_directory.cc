#include "daemon/state_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace kiln::daemon {
namespace {

struct FileSystem {
  uint32_t magic;
  const char* name;
};

// Their locks and their caching are not to be trusted with a database.
constexpr std::array<FileSystem, 7> kNetworkFileSystems = {{
    {0x6969, "NFS"},
    {0x517B, "SMB"},
    {0xFE534D42, "SMB"},
    {0xFF534D42, "CIFS"},
    {0x00C36400, "CephFS"},
    {0x0BD00BD0, "Lustre"},
    {0x47504653, "GPFS"},
}};

// A daemon that was just killed holds its lock for a moment longer.
bool LockSoon(int fd) {
  for (int attempt = 0; attempt < 50; ++attempt) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

}  // namespace

absl::StatusOr<UniqueFd> LockStateDirectory(const std::string& path) {
  const std::string subject = "the state directory " + path;
  std::error_code error;
  if (std::filesystem::create_directories(path, error)) chmod(path.c_str(), S_IRWXU);
  if (error) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot create ", subject, ": ", error.message(), "; choose a --state-dir"));
  }
  UniqueFd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct statfs about {};
  if (!directory || access(path.c_str(), W_OK) != 0 || fstatfs(directory.get(), &about) != 0) {
    return ErrnoError("cannot use " + subject);
  }
  for (const FileSystem& system : kNetworkFileSystems) {
    if (static_cast<uint32_t>(about.f_type) != system.magic) continue;
    return absl::FailedPreconditionError(
        absl::StrCat(subject, " is on ", system.name,
                     ", where a database is not safe; use a local disk, and share kernels with "
                     "--bundle or --remote"));
  }
  if (!LockSoon(directory.get())) {
    return absl::FailedPreconditionError(subject + " is in use by another kilnd");
  }
  return directory;
}

}  // namespace kiln::daemon
