#include "client/lib/grpc_call.h"

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <utility>

namespace kiln::client {
namespace {

using namespace std::string_literals;

// Just enough of a server's side of HTTP/2 to say things that a real one would not.
enum FrameType : char { kData = 0, kHeaders = 1, kReset = 3, kSettings = 4 };
constexpr char kEndStream = 1;
constexpr char kEndHeaders = 4;

std::string ServerFrame(FrameType type, char flags, const std::string& payload) {
  const char stream = type == kSettings ? 0 : 1;
  return std::string{0, 0, static_cast<char>(payload.size()), type, flags, 0, 0, 0, stream} +
         payload;
}

std::string HeaderFrame(char flags,
                        std::initializer_list<std::pair<std::string, std::string>> headers) {
  std::string block;
  for (const auto& [name, value] : headers) {
    block.append({0, static_cast<char>(name.size())}).append(name);
    block.append({static_cast<char>(value.size())}).append(value);
  }
  return ServerFrame(kHeaders, static_cast<char>(flags | kEndHeaders), block);
}

std::string WithBody(const std::string& body) {
  return HeaderFrame(0, {{":status", "200"}}) + ServerFrame(kData, 0, body) +
         HeaderFrame(kEndStream, {{"grpc-status", "0"}});
}

// Arrives a byte at a time.
GrpcReply ReplyTo(const std::string& frames,
                  const std::string& preface = ServerFrame(kSettings, 0, "")) {
  GrpcCall call("/service/Method", "request", std::chrono::seconds(1));
  call.TakeOutput();
  for (const char byte : preface + frames) {
    call.Feed({&byte, 1});
    call.TakeOutput();
  }
  return call.reply().value_or(GrpcReply{GrpcCode::kDeadlineExceeded});
}

TEST(GrpcCall, FramesTheRequest) {
  GrpcCall call("/service/Method", std::string(258, 'x'), std::chrono::seconds(1));
  EXPECT_TRUE(call.TakeOutput().ends_with("\0\0\0\1\2"s + std::string(258, 'x')));
}

TEST(GrpcCall, ReadsOneMessage) {
  const GrpcReply reply = ReplyTo(WithBody("\0\0\0\0\5hello"s));
  EXPECT_EQ(reply.code, GrpcCode::kOk);
  EXPECT_EQ(reply.payload, "hello");
}

TEST(GrpcCall, RefusesAnythingButOneWholeMessage) {
  for (const std::string& body : {""s, "\0\0\0"s, "\0\0\0\0\6hello"s, "\1\0\0\0\5hello"s,
                                  "\0\0\0\0\1x\0\0\0\0\1y"s, "\0\xff\xff\xff\xffx"s}) {
    EXPECT_EQ(ReplyTo(WithBody(body)).code, GrpcCode::kInternal);
  }
}

TEST(GrpcCall, DecodesAnErrorsText) {
  const GrpcReply reply = ReplyTo(HeaderFrame(
      kEndStream,
      {{":status", "200"}, {"grpc-status", "3"}, {"grpc-message", "1%C3%97128%0A100% %zz %4"}}));
  EXPECT_EQ(reply.code, GrpcCode::kInvalidArgument);
  EXPECT_EQ(reply.payload, "1×128\n100% %zz %4");
}

TEST(GrpcCall, AResetCallCanBeRetried) {
  EXPECT_EQ(ReplyTo(ServerFrame(kReset, 0, "\0\0\0\7"s)).code, GrpcCode::kUnavailable);
}

TEST(GrpcCall, AnotherKindOfServerIsAnErrorAndNoWait) {
  EXPECT_EQ(ReplyTo(HeaderFrame(kEndStream, {{":status", "404"}})).code, GrpcCode::kUnknown);
  EXPECT_EQ(ReplyTo("", "HTTP/1.1 400 Bad Request\r\n\r\n").code, GrpcCode::kUnknown);
}

}  // namespace
}  // namespace kiln::client
