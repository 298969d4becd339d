#include "client/tools/support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <random>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"

namespace kiln::tools {
namespace {

// Returns where a chain of symbolic links ends, whether or not a file is there yet.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

// Gives `file` the owner and mode of the one that it replaces, as far as this user may.
bool InheritRights(int file, const struct stat& old) {
  const bool same_group =
      fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, -1, old.st_gid) == 0;
  const mode_t kept = same_group ? ACCESSPERMS : S_IRWXU | S_IRWXO;
  // A file system without modes, such as FAT, refuses to set them.
  return fchmod(file, old.st_mode & kept) == 0 || errno == EPERM || errno == ENOTSUP;
}

}  // namespace

absl::StatusOr<std::string> ReadInput(const std::string& path, size_t max_bytes) {
  return ReadFile(path == "-" ? "/dev/stdin" : path, max_bytes);
}

OutputFile::~OutputFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

absl::Status OutputFile::Open() {
  if (path_ == "-") {
    return absl::InvalidArgumentError(
        "cannot write to \"-\": standard output carries the report, so name a file");
  }
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return Failure();
  // A file with no name left, reached through /dev/fd, has no folder to be replaced in.
  if (exists && (!S_ISREG(old.st_mode) || old.st_nlink == 0)) {
    file_.reset(open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    return file_ ? absl::OkStatus() : Failure();
  }
  target_ = FollowLinks(path_);
  const std::string partial = std::filesystem::path(target_).replace_filename(
      absl::StrCat(".kiln-partial-", std::random_device()()));
  file_.reset(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666));
  if (!file_) return Failure();
  partial_ = partial;
  return !exists || InheritRights(file_.get(), old) ? absl::OkStatus() : Failure();
}

absl::Status OutputFile::Append(absl::string_view bytes) {
  if (!file_) KILN_RETURN_IF_ERROR(Open());
  return WriteAll(file_.get(), bytes) ? absl::OkStatus() : Failure();
}

absl::Status OutputFile::Commit() {
  if (!file_) KILN_RETURN_IF_ERROR(Open());
  if (partial_.empty()) return absl::OkStatus();
  // The bytes reach the disk before the name does, or a power loss would leave neither file.
  if (fsync(file_.get()) != 0 || std::rename(partial_.c_str(), target_.c_str()) != 0) {
    return Failure();
  }
  partial_.clear();
  return absl::OkStatus();
}

absl::Status OutputFile::Failure() const { return ErrnoError("cannot write " + path_); }

absl::Status WriteOutput(const std::string& path, absl::string_view content) {
  OutputFile file(path);
  KILN_RETURN_IF_ERROR(file.Append(content));
  return file.Commit();
}

}  // namespace kiln::tools
