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
  // Reads redis://[[user]:password@]host[:port][/database], or unix:///path/to/socket. The user and
  // the password may be percent-encoded. An error never repeats the URL.
  static absl::StatusOr<RedisAddress> Parse(absl::string_view url);

  std::string unix_socket;
  std::string host;
  int port = 6379;
  std::string user;
  std::string password;
  int database = 0;
};

// This is a connection to Redis or Valkey. Unavailable means that the server is out of reach or too
// slow, and FailedPrecondition that it answered with a refusal. It is not thread-safe.
class Redis {
 public:
  // An exchange may take this many timeouts in all, however steadily its bytes trickle.
  static constexpr int kTimeoutsPerExchange = 8;

  // Begins the first exchange, which includes looking up the host and logging in. `timeout` is the
  // longest that the server may be silent.
  static absl::StatusOr<Redis> Connect(const RedisAddress& address,
                                       std::chrono::milliseconds timeout);

  // Sets the one deadline of all the calls that follow.
  void BeginExchange();

  // Returns the reply's text, or nothing for a nil reply.
  absl::StatusOr<std::optional<std::string>> Call(std::initializer_list<absl::string_view> command);

 private:
  using Context = std::unique_ptr<redisContext, void (*)(redisContext*)>;

  explicit Redis(std::chrono::milliseconds timeout);
  absl::Status Dial(const RedisAddress& address);
  absl::Status LogIn(const RedisAddress& address);
  absl::Status Send(absl::string_view bytes);
  // Waits until the socket is ready for `events`, as poll() spells them.
  absl::Status Await(short events) const;

  Context context_;
  std::chrono::milliseconds timeout_;
  std::chrono::steady_clock::time_point deadline_;
};

}  // namespace kiln::cache
