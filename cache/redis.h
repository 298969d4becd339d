#pragma once

#include <chrono>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct redisContext;

namespace kiln::cache {

struct RedisAddress {
  // redis://[[user]:password@]host[:port][/database], or unix:///path/to/socket. An error never
  // repeats the URL, which may hold a password.
  static absl::StatusOr<RedisAddress> Parse(absl::string_view url);

  std::string unix_socket;
  std::string host;
  int port = 6379;
  std::string user;
  std::string password;
  int database = 0;
};

// A connection to Redis or Valkey on which every wait has a timeout. Not thread-safe.
class Redis {
 public:
  static absl::StatusOr<Redis> Connect(const RedisAddress& address,
                                       std::chrono::milliseconds timeout);

  // The reply's text, or nothing for a nil reply.
  absl::StatusOr<std::optional<std::string>> Call(std::initializer_list<absl::string_view> command);

 private:
  explicit Redis(redisContext* context);

  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace kiln::cache
