#include "client/lib/grpc_call.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <new>

#include "base/percent_decode.h"
#include "client/lib/status.h"
#include "proto/causes.h"

namespace kiln::client {
namespace {

// A message starts with a "compressed" flag and its length, big-endian.
constexpr size_t kPrefixBytes = 5;
// grpc-timeout has at most eight digits.
constexpr int64_t kMaxTimeoutMilliseconds = 99'999'999;

std::string Frame(std::string_view message) {
  std::string framed(1, '\0');
  for (int shift = 24; shift >= 0; shift -= 8) framed += static_cast<char>(message.size() >> shift);
  return framed.append(message);
}

bool IsOneFramedMessage(std::string_view body) {
  if (body.size() < kPrefixBytes || body[0] != '\0') return false;
  size_t length = 0;
  for (const char byte : body.substr(1, 4)) length = length << 8 | static_cast<uint8_t>(byte);
  return length == body.size() - kPrefixBytes;
}

std::string_view AsText(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

nghttp2_nv Header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

// With valid arguments, nghttp2's set-up calls fail only for want of memory.
void CheckAllocated(int result) {
  if (result < 0) throw std::bad_alloc();
}

}  // namespace

struct GrpcCall::Callbacks {
  // Keeps exceptions out of nghttp2's C frames.
  template <typename Action>
  static int Run(void* call, Action action) noexcept {
    try {
      action(*static_cast<GrpcCall*>(call));
      return 0;
    } catch (const std::exception&) {
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }

  static ssize_t ReadRequest(nghttp2_session* /*session*/, int32_t /*stream*/, uint8_t* buffer,
                             size_t capacity, uint32_t* flags, nghttp2_data_source* /*source*/,
                             void* call) {
    std::string_view& unsent = static_cast<GrpcCall*>(call)->unsent_request_;
    const size_t size = unsent.copy(reinterpret_cast<char*>(buffer), capacity);
    unsent.remove_prefix(size);
    if (unsent.empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(size);
  }

  static int OnHeader(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                      const uint8_t* name, size_t name_size, const uint8_t* value,
                      size_t value_size, uint8_t /*flags*/, void* user) {
    return Run(user, [&](GrpcCall& call) {
      const std::string_view text = AsText(value, value_size);
      if (AsText(name, name_size) == "grpc-status") {
        unsigned number = 0;
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
        const bool valid = error == std::errc() && end == text.data() + text.size();
        call.status_ = valid ? static_cast<GrpcCode>(number) : GrpcCode::kUnknown;
      } else if (AsText(name, name_size) == "grpc-message") {
        call.status_message_ = PercentDecode(text);
      } else if (AsText(name, name_size) == kCauseTrailer) {
        call.cause_ = text;
      }
    });
  }

  static int OnData(nghttp2_session* /*session*/, uint8_t /*flags*/, int32_t /*stream*/,
                    const uint8_t* data, size_t size, void* user) {
    return Run(user, [&](GrpcCall& call) {
      if (call.body_.size() + size > kMaxReplyBytes) {
        call.Finish(GrpcCode::kInternal, Concat("the reply exceeds ", kMaxReplyBytes, " bytes"));
      } else {
        call.body_ += AsText(data, size);
      }
    });
  }

  static int OnClose(nghttp2_session* /*session*/, int32_t /*stream*/, uint32_t error, void* user) {
    return Run(user, [&](GrpcCall& call) {
      if (call.status_) {
        call.FinishWithTrailers();
      } else if (error == NGHTTP2_NO_ERROR) {
        call.Finish(GrpcCode::kUnknown, "the reply has no gRPC status");
      } else {
        call.Finish(GrpcCode::kUnavailable,
                    Concat("the call was reset: ", nghttp2_http2_strerror(error)));
      }
    });
  }

  static nghttp2_session* NewSession(GrpcCall* call) {
    nghttp2_session_callbacks* callbacks = nullptr;
    CheckAllocated(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnClose);
    nghttp2_session* session = nullptr;
    const int result = nghttp2_session_client_new(&session, callbacks, call);
    nghttp2_session_callbacks_del(callbacks);
    CheckAllocated(result);
    return session;
  }
};

GrpcCall::GrpcCall(std::string_view path, std::string_view request,
                   std::chrono::milliseconds timeout)
    : framed_request_(Frame(request)),
      unsent_request_(framed_request_),
      session_(Callbacks::NewSession(this), nghttp2_session_del) {
  // Windows as large as any reply spare the server a round trip for each 64 KB.
  const std::array<nghttp2_settings_entry, 2> settings = {
      {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kMaxReplyBytes}, {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
  CheckAllocated(
      nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, settings.data(), settings.size()));
  CheckAllocated(
      nghttp2_session_set_local_window_size(session_.get(), NGHTTP2_FLAG_NONE, 0, kMaxReplyBytes));

  const std::string timeout_text =
      Concat(std::clamp<int64_t>(timeout.count(), 1, kMaxTimeoutMilliseconds), "m");
  const std::array headers = {
      Header(":method", "POST"),
      Header(":scheme", "http"),
      Header(":path", path),
      Header(":authority", "localhost"),
      Header("te", "trailers"),
      Header("grpc-timeout", timeout_text),
      Header("content-type", "application/grpc"),
      Header("user-agent", "libkiln/" KILN_VERSION),
  };
  const nghttp2_data_provider body = {.read_callback = Callbacks::ReadRequest};
  CheckAllocated(nghttp2_submit_request(session_.get(), nullptr, headers.data(), headers.size(),
                                        &body, nullptr));
}

std::string GrpcCall::TakeOutput() {
  std::string output;
  const uint8_t* data = nullptr;
  ssize_t size = 0;
  while ((size = nghttp2_session_mem_send(session_.get(), &data)) > 0) {
    output += AsText(data, static_cast<size_t>(size));
  }
  if (size < 0 || nghttp2_session_want_read(session_.get()) == 0) {
    Finish(GrpcCode::kUnknown, "the reply is not valid HTTP/2");
  }
  return output;
}

void GrpcCall::Feed(std::string_view input) {
  const ssize_t result = nghttp2_session_mem_recv(
      session_.get(), reinterpret_cast<const uint8_t*>(input.data()), input.size());
  if (result < 0) {
    Finish(GrpcCode::kUnknown,
           Concat("the reply is not valid HTTP/2: ", nghttp2_strerror(static_cast<int>(result))));
  }
}

void GrpcCall::Finish(GrpcCode code, std::string payload) {
  if (!reply_) reply_ = {code, std::move(payload), std::move(cause_)};
}

void GrpcCall::FinishWithTrailers() {
  if (*status_ != GrpcCode::kOk) {
    Finish(*status_, std::move(status_message_));
  } else if (IsOneFramedMessage(body_)) {
    Finish(GrpcCode::kOk, std::move(body_.erase(0, kPrefixBytes)));
  } else {
    Finish(GrpcCode::kInternal, "the reply is not one whole, uncompressed message");
  }
}

}  // namespace kiln::client
