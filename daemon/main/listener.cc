#include "daemon/main/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status_macros.h"

namespace kiln::daemon {
namespace {

UniqueFd NewUnixSocket() {
  return UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

absl::Status RemoveDeadSocket(const sockaddr_un& address) {
  const std::string path = address.sun_path;
  struct stat about {};
  if (lstat(path.c_str(), &about) != 0) return absl::OkStatus();
  if (!S_ISSOCK(about.st_mode)) {
    return absl::FailedPreconditionError(path + " exists and is not a socket");
  }
  const UniqueFd probe = NewUnixSocket();
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno == EAGAIN) {
    return absl::FailedPreconditionError("another process is listening on " + path);
  }
  if (errno == ECONNREFUSED && unlink(path.c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot replace the socket " + path);
}

}  // namespace

absl::StatusOr<UniqueFd> TakeActivatedSocket() {
  const int count = sd_listen_fds(/*unset_environment=*/1);
  if (count <= 0) return UniqueFd();
  if (count > 1 ||
      sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, /*listening=*/1, nullptr, 0) <= 0) {
    return absl::FailedPreconditionError(
        "socket activation must pass exactly one listening Unix socket: kilnd serves no TCP port");
  }
  fcntl(SD_LISTEN_FDS_START, F_SETFL, fcntl(SD_LISTEN_FDS_START, F_GETFL) | O_NONBLOCK);
  return UniqueFd(SD_LISTEN_FDS_START);
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(const std::string& path,
                                                         std::optional<gid_t> group,
                                                         Handler handler) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError(absl::StrCat("a socket's path has 1 to ",
                                                   sizeof address.sun_path - 1, " bytes, and '",
                                                   path, "' has ", path.size()));
  }
  path.copy(address.sun_path, path.size());
  std::error_code reported_by_bind;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), reported_by_bind);
  KILN_RETURN_IF_ERROR(RemoveDeadSocket(address));
  UniqueFd fd = NewUnixSocket();
  // Nobody can connect before listen(), so the rights are never wider than these.
  if (bind(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      chmod(path.c_str(), 0660) != 0) {
    return ErrnoError("cannot make the socket " + path);
  }
  if (group && chown(path.c_str(), -1, *group) != 0) {
    return ErrnoError(absl::StrCat("cannot give ", path, " to group ", *group));
  }
  if (listen(fd.get(), SOMAXCONN) != 0) return ErrnoError("cannot listen on " + path);
  return std::make_unique<Listener>(std::move(fd), path, std::move(handler));
}

Listener::Listener(UniqueFd socket, std::string owned_path, Handler handler)
    : socket_(std::move(socket)),
      owned_path_(std::move(owned_path)),
      handler_(std::move(handler)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_(&Listener::AcceptUntilStopped, this) {}

Listener::~Listener() {
  if (!owned_path_.empty()) unlink(owned_path_.c_str());
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Listener::AcceptUntilStopped() {
  std::array<pollfd, 2> waits = {{{stop_.get(), POLLIN}, {socket_.get(), POLLIN}}};
  for (;;) {
    poll(waits.data(), waits.size(), -1);
    if (waits[0].revents != 0) return;
    const int fd = accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
      handler_(fd);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
      // Out of descriptors or memory: the connection keeps its place in the backlog.
      log::Warning("accept_failed", {{"cause", std::generic_category().message(errno)}});
      poll(waits.data(), 1, 200);
    }
  }
}

}  // namespace kiln::daemon
