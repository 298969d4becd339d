#pragma once

#include <chrono>
#include <utility>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace google::protobuf {
class MessageLite;
}

namespace kiln::compiler {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline kNoDeadline = Deadline::max();

// This is one end of a socket pair that carries length-prefixed messages, each with perhaps a
// descriptor. Errors are DeadlineExceeded, or Aborted if the peer has gone or sent nonsense.
class MessageSocket {
 public:
  using Message = google::protobuf::MessageLite;

  explicit MessageSocket(UniqueFd socket = {}) : socket_(std::move(socket)) {}

  // Returns one end, and the descriptor of the other.
  static absl::StatusOr<std::pair<MessageSocket, UniqueFd>> Open();

  absl::Status Send(const Message& message, Deadline deadline, int attached_fd = -1);
  absl::Status Receive(Message& message, Deadline deadline, UniqueFd* attached = nullptr);

  bool PeerHasGone() const;
  void Close() { socket_.reset(); }

 private:
  absl::Status Await(int16_t events, Deadline deadline) const;
  absl::Status ReadExactly(void* data, size_t size, Deadline deadline, UniqueFd* attached);

  UniqueFd socket_;
};

}  // namespace kiln::compiler
