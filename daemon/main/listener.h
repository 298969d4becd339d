#pragma once

#include <functional>
#include <thread>

#include "base/unique_fd.h"

namespace kiln::daemon {

// Accepts connections on a listening socket, which must outlive it. gRPC's own listener can neither
// take over a socket nor tell who has connected.
class Listener {
 public:
  // Receives a non-blocking connection, and owns it.
  using Handler = std::function<void(int fd)>;

  Listener(int socket, Handler handler);
  // Later connections wait in the socket's backlog.
  ~Listener();

 private:
  void AcceptUntilStopped();

  const int socket_;
  const Handler handler_;
  const UniqueFd stop_;
  std::thread thread_;
};

}  // namespace kiln::daemon
