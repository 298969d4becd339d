#include "daemon/main/listener.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/log.h"

namespace kiln::daemon {

Listener::Listener(int socket, Handler handler)
    : socket_(socket),
      handler_(std::move(handler)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_(&Listener::AcceptUntilStopped, this) {}

Listener::~Listener() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Listener::AcceptUntilStopped() {
  std::array<pollfd, 2> waits = {{{stop_.get(), POLLIN}, {socket_, POLLIN}}};
  for (;;) {
    poll(waits.data(), waits.size(), -1);
    if (waits[0].revents != 0) return;
    const int fd = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
      handler_(fd);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
      // Descriptors or memory ran out, and the connection keeps its place in the backlog.
      log::Warning("accept_failed", {{"cause", std::generic_category().message(errno)}});
      poll(waits.data(), 1, 200);
    }
  }
}

}  // namespace kiln::daemon
