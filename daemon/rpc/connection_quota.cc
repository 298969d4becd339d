#include "daemon/rpc/connection_quota.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "daemon/rpc/peer.h"

namespace kiln::daemon {
namespace {

// A look takes a system call for each connection, which a flood must not cause for each of its own.
constexpr std::chrono::milliseconds kLookInterval(100);

Quota::Limit SharesOfDescriptors() {
  const int64_t descriptors = sysconf(_SC_OPEN_MAX);
  const int64_t per_user = std::min<int64_t>(descriptors / 4, 8192);
  return {.per_process = per_user / 2, .per_user = per_user, .total = descriptors};
}

ino_t SocketAt(int fd) {
  struct stat about {};
  return fstat(fd, &about) == 0 && S_ISSOCK(about.st_mode) ? about.st_ino : 0;
}

}  // namespace

ConnectionQuota::ConnectionQuota() : quota_(SharesOfDescriptors()) {}

bool ConnectionQuota::Admit(int fd) {
  if (const auto closed = by_fd_.extract(fd)) quota_.Return(closed.mapped().account, 1);
  const absl::StatusOr<Peer> peer = Peer::Of(fd);
  if (!peer.ok()) return false;
  const Account account = peer->account;
  if (!quota_.TryTake(account, 1)) {
    if (std::chrono::steady_clock::now() < next_look_) return false;
    ForgetClosed();
    if (!quota_.TryTake(account, 1)) {
      next_look_ = std::chrono::steady_clock::now() + kLookInterval;
      log::Warning(
          "client_cut_off",
          {{"cause", "too_many_connections"}, {"uid", account.uid}, {"client", account.process}});
      return false;
    }
  }
  by_fd_[fd] = {account, SocketAt(fd)};
  return true;
}

void ConnectionQuota::CutAll() {
  ForgetClosed();
  for (const auto& [fd, admitted] : by_fd_) shutdown(fd, SHUT_RDWR);
}

void ConnectionQuota::ForgetClosed() {
  std::erase_if(by_fd_, [this](const auto& item) {
    const bool closed = SocketAt(item.first) != item.second.socket;
    if (closed) quota_.Return(item.second.account, 1);
    return closed;
  });
}

}  // namespace kiln::daemon
