#include "client/lib/channel.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>

#include "client/lib/connection.h"
#include "proto/causes.h"
#include "proto/restart.h"

namespace kiln::client {
namespace {

constexpr std::chrono::milliseconds kFirstPause{5};
constexpr std::chrono::milliseconds kLongestPause{200};

bool IsTransient(GrpcCode code) {
  // A daemon that is shutting down cancels the calls that it cannot finish.
  return code == GrpcCode::kUnavailable || code == GrpcCode::kCancelled;
}

Status ConnectFailure(const std::string& socket, int error) {
  const char* advice = "start kilnd, or set KILN_SOCKET to its socket";
  if (error == EACCES) advice = "join the group that owns the socket";
  if (error == ENAMETOOLONG) advice = "a socket's path has at most 107 bytes";
  if (error == EAGAIN) advice = "it is not accepting connections";
  return Error(KILN_UNAVAILABLE, "no Kiln daemon answers at ", socket, " (",
               std::generic_category().message(error), "): ", advice);
}

}  // namespace

Status Channel::CallWithRetries(std::string_view path, std::string_view request,
                                std::string& response) {
  calls_.fetch_add(1, std::memory_order_relaxed);
  const Clock::time_point deadline = Clock::now() + timeout_;
  RestartWatch restart;
  for (auto pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    Status failure;
    Connection connection;
    if (const int error = connection.Open(socket_); error == 0) {
      reached_daemon_ = true;
      GrpcReply reply = connection.Call(path, request, deadline);
      if (reply.code == GrpcCode::kOk) {
        response = std::move(reply.payload);
        return {};
      }
      failure = ToStatus(reply);
      if (!IsTransient(reply.code)) return failure;
    } else if (start_daemon_ && (error == ENOENT || error == ECONNREFUSED)) {
      if (const char* why_not = start_daemon_()) return {KILN_UNAVAILABLE, why_not};
      failure = ConnectFailure(socket_, error);
    } else {
      failure = ConnectFailure(socket_, error);
      if (!reached_daemon_ && !restart.ExpectsDaemon(socket_, error)) return failure;
    }
    if (Clock::now() + pause >= deadline) return failure;
    std::this_thread::sleep_for(pause);
  }
}

Status Channel::ToStatus(const GrpcReply& failure) const {
  if (failure.cause == kCompileFailed) return {KILN_COMPILE_FAILED, failure.payload};
  if (failure.code == GrpcCode::kInternal && failure.payload.empty()) {
    return {KILN_INVALID_ARGUMENT, kUnparsedRequest};
  }
  switch (failure.code) {
    case GrpcCode::kInvalidArgument:
    case GrpcCode::kNotFound:
    case GrpcCode::kOutOfRange:
      return {KILN_INVALID_ARGUMENT, failure.payload};
    case GrpcCode::kFailedPrecondition:
    case GrpcCode::kPermissionDenied:
      return {KILN_UNSUPPORTED, failure.payload};
    case GrpcCode::kUnimplemented:
      return Error(KILN_UNSUPPORTED, "kilnd at ", socket_, " cannot do this: ",
                   failure.payload.empty() ? "it lacks the call, so upgrade it" : failure.payload);
    case GrpcCode::kAborted:
      return {KILN_COMPILE_FAILED, failure.payload};
    case GrpcCode::kDeadlineExceeded:
      return Error(KILN_DEADLINE_EXCEEDED, "kilnd at ", socket_, " did not answer within ",
                   timeout_.count(), " ms");
    case GrpcCode::kResourceExhausted:
      return {KILN_LIMIT_EXCEEDED, failure.payload};
    case GrpcCode::kCancelled:
    case GrpcCode::kUnavailable:
      return Error(KILN_UNAVAILABLE, "kilnd at ", socket_, " is unavailable: ", failure.payload);
    default:
      return Error(KILN_INTERNAL, "the call to kilnd at ", socket_, " failed: ", failure.payload);
  }
}

}  // namespace kiln::client
