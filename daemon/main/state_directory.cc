#include "daemon/main/state_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/network_file_systems.h"
#include "base/status_macros.h"
#include "cache/database.h"

namespace kiln::daemon {
namespace {

// A daemon that was just killed holds its lock for a moment longer.
bool LockSoon(int fd) {
  for (int attempt = 0; attempt < 50; ++attempt) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

// Takes from `path` the rights of everyone but its owner, who must be one that the daemon trusts.
absl::Status MakePrivate(const std::string& path, uid_t directory_owner) {
  struct stat about {};
  if (lstat(path.c_str(), &about) != 0) return ErrnoError("cannot use " + path);
  if (about.st_uid != geteuid() && about.st_uid != directory_owner && about.st_uid != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " belongs to uid ", about.st_uid,
                     ", who could read and change it; remove it, or give it to uid ", geteuid()));
  }
  if (stat(path.c_str(), &about) != 0 || (about.st_mode & (S_IRWXG | S_IRWXO)) == 0 ||
      chmod(path.c_str(), about.st_mode & S_IRWXU) == 0) {
    return absl::OkStatus();
  }
  return ErrnoError(absl::StrCat("cannot make ", path, " private to uid ", geteuid()));
}

// What the daemon keeps is private by its own mode, because the directory may not be the daemon's
// to change: it may be root's, or /tmp, or hold the socket that others must reach.
absl::Status MakeContentsPrivate(const std::string& path, int directory) {
  struct stat about {};
  if (fstat(directory, &about) != 0) return ErrnoError("cannot use " + path);
  mkdirat(directory, kCompilerFolder, S_IRWXU);
  bool shared = (about.st_mode & S_ISVTX) != 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    if (name == kCompilerFolder || name.starts_with(cache::Database::kFileName)) {
      KILN_RETURN_IF_ERROR(MakePrivate(entry.path(), about.st_uid));
    } else {
      shared = true;
    }
  }
  if (!shared) fchmod(directory, about.st_mode & (S_ISGID | S_IRWXU | S_IXGRP | S_IXOTH));
  return absl::OkStatus();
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
  if (!directory || access(path.c_str(), W_OK) != 0) return ErrnoError("cannot use " + subject);
  if (const char* file_system = NetworkFileSystemOf(path.c_str())) {
    return absl::FailedPreconditionError(
        absl::StrCat(subject, " is on ", file_system,
                     ", where a database is not safe; use a local disk, and share kernels with "
                     "--bundle or --remote"));
  }
  if (!LockSoon(directory.get())) {
    return absl::FailedPreconditionError(subject + " is in use by another kilnd");
  }
  KILN_RETURN_IF_ERROR(MakeContentsPrivate(path, directory.get()));
  return directory;
}

}  // namespace kiln::daemon
