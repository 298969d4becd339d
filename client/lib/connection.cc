#include "client/lib/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <vector>

#include "base/unix_socket.h"

namespace kiln::client {
namespace {

constexpr size_t kReceiveBytes = size_t{64} << 10;

bool ShouldTryAgain() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Connection::~Connection() {
  // A child forked meanwhile shares the descriptor, and must not keep the connection open.
  if (fd_) shutdown(fd_.get(), SHUT_RDWR);
}

int Connection::Open(const std::string& socket_path) { return ConnectUnixSocket(socket_path, fd_); }

GrpcReply Connection::Call(std::string_view path, std::string_view request,
                           std::chrono::steady_clock::time_point deadline) const {
  const auto time_left = [&] {
    return std::chrono::ceil<std::chrono::milliseconds>(deadline -
                                                        std::chrono::steady_clock::now());
  };
  GrpcCall call(path, request, time_left());
  std::string output;
  std::vector<char> input(kReceiveBytes);
  while (true) {
    if (output.empty()) output = call.TakeOutput();
    if (call.reply()) return std::move(*call.reply());
    if (!output.empty()) {
      const ssize_t sent = send(fd_.get(), output.data(), output.size(), MSG_NOSIGNAL);
      if (sent > 0) output.erase(0, static_cast<size_t>(sent));
      // The peer has gone, but its answer may still be waiting to be read.
      if (sent < 0 && !ShouldTryAgain()) output.clear();
      if (output.empty()) continue;
    }

    const auto wait = time_left();
    if (wait.count() <= 0) return {GrpcCode::kDeadlineExceeded};
    pollfd events = {.fd = fd_.get(), .events = POLLIN};
    if (!output.empty()) events.events |= POLLOUT;
    poll(&events, 1, static_cast<int>(wait.count()));

    const ssize_t received = recv(fd_.get(), input.data(), input.size(), 0);
    if (received > 0) {
      call.Feed({input.data(), static_cast<size_t>(received)});
    } else if (received == 0 || !ShouldTryAgain()) {
      return {GrpcCode::kUnavailable, "it closed the connection"};
    }
  }
}

}  // namespace kiln::client
