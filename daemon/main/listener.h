#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace kiln::daemon {

// The socket that systemd passed, if any. Call it before starting a thread or a child.
absl::StatusOr<UniqueFd> TakeActivatedSocket();

// Accepts connections on a Unix socket. gRPC's own listener can neither take over a socket nor
// tell who has connected.
class Listener {
 public:
  // Receives a non-blocking connection, and owns it.
  using Handler = std::function<void(int fd)>;

  // Makes a socket that its owner and `group` may connect to, in place of a dead daemon's.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const std::string& path,
                                                        std::optional<gid_t> group,
                                                        Handler handler);
  // Removes `owned_path` at the end, unless it is empty.
  Listener(UniqueFd socket, std::string owned_path, Handler handler);
  // On an activated socket, later connections wait in its backlog for the next daemon.
  ~Listener();

 private:
  void AcceptUntilStopped();

  const UniqueFd socket_;
  const std::string owned_path_;
  const Handler handler_;
  const UniqueFd stop_;
  std::thread thread_;
};

}  // namespace kiln::daemon
