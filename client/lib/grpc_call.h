#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct nghttp2_session;

namespace kiln::client {

inline constexpr size_t kMaxReplyBytes = size_t{256} << 20;

enum class GrpcCode {
  kOk = 0,
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
};

struct GrpcReply {
  GrpcCode code = GrpcCode::kOk;
  std::string payload;  // It is the serialised response, or the error's text.
  std::string cause;    // It is one of proto/causes.h, if the error has one.
};

// This is one unary gRPC call on an HTTP/2 connection of its own. It does no I/O: send what
// TakeOutput() gives and Feed() it what arrives, until it has a reply.
class GrpcCall {
 public:
  // `path` is "/package.Service/Method".
  GrpcCall(std::string_view path, std::string_view request, std::chrono::milliseconds timeout);
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;

  std::string TakeOutput();
  void Feed(std::string_view input);
  std::optional<GrpcReply>& reply() { return reply_; }

 private:
  struct Callbacks;

  void Finish(GrpcCode code, std::string payload);
  void FinishWithTrailers();

  std::string framed_request_;
  std::string_view unsent_request_;
  std::string body_;
  std::optional<GrpcCode> status_;
  std::string status_message_;
  std::string cause_;
  std::optional<GrpcReply> reply_;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_;
};

}  // namespace kiln::client
