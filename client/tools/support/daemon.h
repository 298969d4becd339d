#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/unique_fd.h"
#include "client/autostart/autostart.h"

namespace google::protobuf {
class Message;
}
namespace grpc {
class Channel;
}

namespace kiln::tools {

// This connects to kilnd on first use. It is thread-safe.
class Daemon {
 public:
  // An empty `socket` means $KILN_SOCKET, else the node's if it has one, else that of the user's
  // private daemon, which is started if need be.
  Daemon(const std::string& socket, absl::Duration timeout);

  // Makes the unary call that takes `request` and returns a `Response`. No two of Kiln's methods
  // share both types, so they name the method. Once a daemon has been reached, the call outlasts
  // its restart: it is made again until the timeout.
  template <typename Response>
  absl::StatusOr<Response> Call(const google::protobuf::Message& request) {
    Response response;
    KILN_RETURN_IF_ERROR(CallWithRetries(request, response));
    return response;
  }

  // Makes a call of any kind: sends what `next_request` gives until that is null, which the first
  // may not be, then reads each answer into `response` and calls `on_response`. An error of either
  // function cancels the call. It is made once.
  absl::Status Stream(
      absl::FunctionRef<absl::StatusOr<const google::protobuf::Message*>()> next_request,
      google::protobuf::Message& response, absl::FunctionRef<absl::Status()> on_response);

  // Fails, with the cause and the remedy, unless something accepts connections at the socket.
  absl::Status Connect();

  const autostart::Endpoint& endpoint() const { return endpoint_; }
  const std::string& socket() const { return endpoint_.socket; }
  bool is_private() const { return endpoint_.is_private; }
  absl::Duration timeout() const { return timeout_; }
  // Returns the socket, or if that is a private daemon's, those of all the user's private daemons.
  std::vector<std::string> SocketsInSight() const;

 private:
  void NoteWait(const absl::Status& status);
  absl::StatusOr<UniqueFd> OpenSocket(absl::Time deadline);
  absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(absl::Time deadline);
  absl::Status CallWithRetries(const google::protobuf::Message& request,
                               google::protobuf::Message& response);
  absl::Status StreamUntil(
      absl::Time deadline,
      absl::FunctionRef<absl::StatusOr<const google::protobuf::Message*>()> next_request,
      google::protobuf::Message& response, absl::FunctionRef<absl::Status()> on_response);

  const autostart::Endpoint endpoint_;
  const absl::Duration timeout_;
  std::atomic<bool> reached_ = false;
  std::atomic<bool> noted_wait_ = false;
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_ ABSL_GUARDED_BY(mutex_);
};

// Returns whether a call failed for want of an answer, so that further calls would only wait in
// vain.
inline bool IsDaemonLost(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace kiln::tools
