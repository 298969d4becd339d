#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <string>

#include "base/unique_fd.h"

namespace kiln {

inline constexpr size_t kMaxSocketPathBytes = sizeof(sockaddr_un::sun_path) - 1;

// Connects `fd` to the Unix socket at `path`. Returns 0 or an errno, and never blocks.
inline int ConnectUnixSocket(const std::string& path, UniqueFd& fd) {
  if (path.size() > kMaxSocketPathBytes) return ENAMETOOLONG;
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, path.size());
  fd.reset(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) return errno;
  return connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
}

// Returns true as well while its backlog is full.
inline bool IsListening(const std::string& path) {
  UniqueFd probe;
  const int error = ConnectUnixSocket(path, probe);
  return error == 0 || error == EAGAIN;
}

}  // namespace kiln
