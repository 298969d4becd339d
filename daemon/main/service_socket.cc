#include "daemon/main/service_socket.h"

#include <fcntl.h>
#include <systemd/sd-daemon.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "base/unix_socket.h"
#include "proto/restart.h"

namespace kiln::daemon {
namespace {

absl::Status RemoveDeadSocket(const std::string& path) {
  struct stat about {};
  if (lstat(path.c_str(), &about) != 0) return absl::OkStatus();
  if (!S_ISSOCK(about.st_mode)) {
    return absl::FailedPreconditionError(path + " exists and is not a socket");
  }
  UniqueFd probe;
  const int error = ConnectUnixSocket(path, probe);
  if (error == 0 || error == EAGAIN) {
    return absl::FailedPreconditionError("another process is listening on " + path);
  }
  if (error == ECONNREFUSED && unlink(path.c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot replace the socket " + path);
}

// If this fails, clients lose only their patience.
void PostRestartNotice(const std::string& socket) {
  const UniqueFd notice(open(RestartNoticePath(socket).c_str(),
                             O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  futimens(notice.get(), nullptr);
}

void RemoveRestartNotice(const std::string& socket) { unlink(RestartNoticePath(socket).c_str()); }

}  // namespace

absl::Status ServiceSocket::TakeActivated() {
  const int count = sd_listen_fds(/*unset_environment=*/1);
  if (count <= 0) return absl::OkStatus();
  if (count > 1 ||
      sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, /*listening=*/1, nullptr, 0) <= 0) {
    return absl::FailedPreconditionError(
        "socket activation must pass exactly one listening Unix socket: kilnd serves no TCP port");
  }
  fd_.reset(SD_LISTEN_FDS_START);
  fcntl(fd(), F_SETFL, fcntl(fd(), F_GETFL) | O_NONBLOCK);
  activated_ = true;
  return absl::OkStatus();
}

bool ServiceSocket::PredecessorIsLeaving() const { return !activated_ && IsLeaving(path_); }

absl::Status ServiceSocket::Open() {
  if (activated_) return absl::OkStatus();
  if (path_.empty() || path_.size() > kMaxSocketPathBytes) {
    return absl::InvalidArgumentError(absl::StrCat("a socket's path has 1 to ", kMaxSocketPathBytes,
                                                   " bytes, and '", path_, "' has ", path_.size()));
  }
  sockaddr_un address{.sun_family = AF_UNIX};
  path_.copy(address.sun_path, path_.size());
  std::error_code reported_by_bind;
  std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), reported_by_bind);
  KILN_RETURN_IF_ERROR(RemoveDeadSocket(path_));
  file_.reset();
  fd_.reset(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Nobody can connect before listen(), so the rights are never wider than these.
  if (bind(fd(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      lstat(path_.c_str(), &file_.emplace()) != 0 || chmod(path_.c_str(), 0660) != 0) {
    return ErrnoError("cannot make the socket " + path_);
  }
  if (group_ && chown(path_.c_str(), -1, *group_) != 0) {
    return ErrnoError(absl::StrCat("cannot give ", path_, " to group ", *group_));
  }
  if (listen(fd(), SOMAXCONN) != 0) return ErrnoError("cannot listen on " + path_);
  RemoveRestartNotice(path_);
  return absl::OkStatus();
}

// The open socket holds its inode, so no other file can have that number.
bool ServiceSocket::OwnsPath() const {
  struct stat now {};
  return file_ && lstat(path_.c_str(), &now) == 0 && now.st_dev == file_->st_dev &&
         now.st_ino == file_->st_ino;
}

bool ServiceSocket::Lost() const { return !activated_ && !OwnsPath(); }

void ServiceSocket::AnnounceLeaving(bool successor_expected) {
  successor_expected_ = successor_expected;
  RenewAnnouncement();
}

void ServiceSocket::RenewAnnouncement() const {
  if (OwnsPath()) PostRestartNotice(path_);
}

void ServiceSocket::Close() {
  if (OwnsPath()) {
    if (successor_expected_) PostRestartNotice(path_);
    unlink(path_.c_str());
    if (!successor_expected_) RemoveRestartNotice(path_);
  }
  file_.reset();
  fd_.reset();
}

}  // namespace kiln::daemon
