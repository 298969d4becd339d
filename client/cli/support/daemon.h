#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/status_macros.h"

namespace google::protobuf {
class Message;
}
namespace grpc {
class Channel;
}

namespace kiln::cli {

// The connection to kilnd, made on first use. Thread-safe.
class Daemon {
 public:
  // An empty `socket` means $KILN_SOCKET, else the system's.
  Daemon(std::string socket, absl::Duration timeout);

  // Makes the unary call that takes `request` and returns a `Response`. No two of Kiln's methods
  // share both types, so they name the method.
  template <typename Response>
  absl::StatusOr<Response> Call(const google::protobuf::Message& request) {
    Response response;
    KILN_RETURN_IF_ERROR(Call(request, response));
    return response;
  }

  // Fails, with the cause and the remedy, unless something accepts connections at the socket.
  absl::Status Connect();

  const std::string& socket() const { return socket_; }
  absl::Duration timeout() const { return timeout_; }

 private:
  absl::Status Call(const google::protobuf::Message& request, google::protobuf::Message& response);

  std::string socket_;
  absl::Duration timeout_;
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace kiln::cli
