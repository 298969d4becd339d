#include "daemon/compiler/message_socket.h"

#include <google/protobuf/message_lite.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <string>

#include "base/files.h"
#include "base/status_macros.h"

namespace kiln::compiler {
namespace {

constexpr uint32_t kMaxMessageBytes = 512 << 20;

// This is a message header over one buffer, with room for one descriptor.
struct Envelope {
  Envelope(void* data, size_t size) : buffer{data, size} {}
  Envelope(const Envelope&) = delete;

  iovec buffer;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &buffer, .msg_iovlen = 1};

  void UseControl() {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
};

bool ShouldRetry(ssize_t count) { return count < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

absl::StatusOr<std::pair<MessageSocket, UniqueFd>> MessageSocket::Open() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("cannot make a socket for a compile worker");
  }
  return std::pair(MessageSocket(UniqueFd(ends[0])), UniqueFd(ends[1]));
}

absl::Status MessageSocket::Send(const Message& message, Deadline deadline, int attached_fd) {
  const auto size = static_cast<uint32_t>(message.ByteSizeLong());
  std::string frame(reinterpret_cast<const char*>(&size), sizeof(size));
  message.AppendToString(&frame);
  for (size_t sent = 0; sent < frame.size();) {
    KILN_RETURN_IF_ERROR(Await(POLLOUT, deadline));
    Envelope envelope(frame.data() + sent, frame.size() - sent);
    if (sent == 0 && attached_fd >= 0) {
      envelope.UseControl();
      cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
      *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(CMSG_DATA(rights), &attached_fd, sizeof(int));
    }
    const ssize_t count = sendmsg(socket_.get(), &envelope.header, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (ShouldRetry(count)) continue;
    if (count < 0) return absl::AbortedError("the peer has gone");
    sent += count;
  }
  return absl::OkStatus();
}

absl::Status MessageSocket::Receive(Message& message, Deadline deadline, UniqueFd* attached) {
  uint32_t size = 0;
  KILN_RETURN_IF_ERROR(ReadExactly(&size, sizeof(size), deadline, attached));
  if (size > kMaxMessageBytes) return absl::AbortedError("the message is too long");
  std::string bytes(size, '\0');
  KILN_RETURN_IF_ERROR(ReadExactly(bytes.data(), size, deadline, nullptr));
  return message.ParseFromString(bytes) ? absl::OkStatus()
                                        : absl::AbortedError("the message is malformed");
}

bool MessageSocket::PeerHasGone() const {
  pollfd watch{socket_.get(), POLLRDHUP};
  return poll(&watch, 1, 0) > 0;
}

absl::Status MessageSocket::Await(int16_t events, Deadline deadline) const {
  using std::chrono::milliseconds;
  for (;;) {
    const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
    const auto wait = std::clamp<milliseconds>(left, {}, std::chrono::hours(24));
    pollfd watch{socket_.get(), events};
    if (poll(&watch, 1, static_cast<int>(wait.count())) > 0) return absl::OkStatus();
    if (Clock::now() >= deadline) return absl::DeadlineExceededError("the peer is silent");
  }
}

absl::Status MessageSocket::ReadExactly(void* data, size_t size, Deadline deadline,
                                        UniqueFd* attached) {
  for (size_t received = 0; received < size;) {
    KILN_RETURN_IF_ERROR(Await(POLLIN, deadline));
    Envelope envelope(static_cast<char*>(data) + received, size - received);
    if (attached != nullptr) envelope.UseControl();
    const ssize_t count = recvmsg(socket_.get(), &envelope.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (ShouldRetry(count)) continue;
    if (count <= 0) return absl::AbortedError("the peer has gone");
    if (cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header); rights && attached) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
      attached->reset(fd);
    }
    received += count;
  }
  return absl::OkStatus();
}

}  // namespace kiln::compiler
