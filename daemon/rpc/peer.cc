#include "daemon/rpc/peer.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/unique_fd.h"

namespace kiln::daemon {
namespace {

// A process in another container has no PID here. Linux 6.9 gives each process an inode; before
// that, its connection stands for it.
int64_t ClientId(int fd, const ucred& peer) {
  if (peer.pid != 0) return peer.pid;
  constexpr int kPeerPidfdOption = 77;  // It is newer than the headers that we build with.
  constexpr int kPidfsMagic = 0x50494446;
  int raw_pidfd = -1;
  socklen_t bytes = sizeof raw_pidfd;
  getsockopt(fd, SOL_SOCKET, kPeerPidfdOption, &raw_pidfd, &bytes);
  const UniqueFd pidfd(raw_pidfd);
  struct statfs system {};
  struct stat process {};
  if (fstatfs(pidfd.get(), &system) != 0 || system.f_type != kPidfsMagic ||
      fstat(pidfd.get(), &process) != 0) {
    return -fd;
  }
  return (int64_t{1} << 32) + static_cast<int64_t>(process.st_ino);
}

}  // namespace

absl::StatusOr<Peer> Peer::Of(int fd) {
  ucred peer{};
  socklen_t bytes = sizeof peer;
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) != 0) {
    return absl::UnauthenticatedError("cannot tell who is behind the connection");
  }
  return Peer{fd, {peer.uid, ClientId(fd, peer)}, peer.gid};
}

absl::StatusOr<Peer> Peer::Of(const grpc::ServerContextBase& context) {
  // gRPC names a connection that we accepted for it "fd:N".
  int fd = -1;
  return Of(absl::SimpleAtoi(absl::StripPrefix(context.peer(), "fd:"), &fd) ? fd : -1);
}

bool Peer::IsInGroup(gid_t group) const {
  if (gid == group) return true;
  socklen_t bytes = 0;
  getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, nullptr, &bytes);  // It fails, and tells the size.
  std::vector<gid_t> groups(bytes / sizeof(gid_t));
  return getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &bytes) == 0 &&
         std::ranges::count(groups, group) > 0;
}

bool Peer::IsInOurContainer() const {
  // A process in a container beside ours has no PID here, and one in a nested container has two.
  std::ifstream status(absl::StrCat("/proc/", account.process, "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("NSpid:")) return std::ranges::count(line, '\t') == 1;
  }
  return status.is_open();
}

}  // namespace kiln::daemon
