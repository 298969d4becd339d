#include "cache/redis.h"

#include <hiredis/hiredis.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/percent_decode.h"
#include "base/status_macros.h"

namespace kiln::cache {
namespace {

using Halves = std::pair<absl::string_view, absl::string_view>;

absl::Status BadUrl(absl::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(
      "the remote's URL ", cause,
      "; write redis://[[user]:password@]host[:port][/database] or unix:///path/to/socket"));
}

absl::Status TimedOut() { return absl::UnavailableError("timed out"); }

}  // namespace

absl::StatusOr<RedisAddress> RedisAddress::Parse(absl::string_view url) {
  RedisAddress address;
  if (absl::ConsumePrefix(&url, "unix://")) {
    if (url.empty()) return BadUrl("has no path");
    address.unix_socket = std::string{url};
    return address;
  }
  if (!absl::ConsumePrefix(&url, "redis://") && !absl::ConsumePrefix(&url, "valkey://")) {
    return BadUrl("has an unknown scheme");
  }
  if (const size_t at = url.rfind('@'); at != absl::string_view::npos) {
    const Halves login = absl::StrSplit(url.substr(0, at), absl::MaxSplits(':', 1));
    if (login.second.empty()) return BadUrl("has a user but no password");
    address.user = PercentDecode(std::string(login.first));
    address.password = PercentDecode(std::string(login.second));
    url.remove_prefix(at + 1);
  }
  auto [host, database] = Halves(absl::StrSplit(url, absl::MaxSplits('/', 1)));
  if (!database.empty() && !absl::SimpleAtoi(database, &address.database)) {
    return BadUrl("has a database that is not a number");
  }
  const size_t colon = host.rfind(':');
  if (colon != absl::string_view::npos && !absl::EndsWith(host, "]")) {
    if (!absl::SimpleAtoi(host.substr(colon + 1), &address.port) || address.port < 1 ||
        address.port > 65535) {
      return BadUrl("has a bad port");
    }
    host = host.substr(0, colon);
  }
  address.host = std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  if (address.host.empty()) return BadUrl("has no host");
  return address;
}

Redis::Redis(std::chrono::milliseconds timeout) : context_(nullptr, redisFree), timeout_(timeout) {
  BeginExchange();
}

absl::StatusOr<Redis> Redis::Connect(const RedisAddress& address,
                                     std::chrono::milliseconds timeout) {
  Redis redis(timeout);
  KILN_RETURN_IF_ERROR(redis.Dial(address));
  KILN_RETURN_IF_ERROR(redis.LogIn(address));
  if (address.database != 0) {
    KILN_RETURN_IF_ERROR(redis.Call({"SELECT", absl::StrCat(address.database)}).status());
  }
  return redis;
}

void Redis::BeginExchange() {
  deadline_ = std::chrono::steady_clock::now() + kTimeoutsPerExchange * timeout_;
}

absl::Status Redis::Dial(const RedisAddress& address) {
  // Looking up a host name has no timeout, so it is left to a thread that can be abandoned.
  std::packaged_task<Context()> dial(
      [address, limit = absl::ToTimeval(absl::FromChrono(timeout_))] {
        return Context(address.unix_socket.empty()
                           ? redisConnectWithTimeout(address.host.c_str(), address.port, limit)
                           : redisConnectUnixWithTimeout(address.unix_socket.c_str(), limit),
                       redisFree);
      });
  std::future<Context> dialed = dial.get_future();
  std::thread(std::move(dial)).detach();
  if (dialed.wait_until(deadline_) != std::future_status::ready) return TimedOut();
  context_ = dialed.get();
  if (context_ == nullptr) return absl::UnavailableError("out of memory");
  return context_->err == 0 ? absl::OkStatus() : absl::UnavailableError(context_->errstr);
}

absl::Status Redis::LogIn(const RedisAddress& address) {
  if (address.password.empty()) return absl::OkStatus();
  absl::Status status = address.user.empty()
                            ? Call({"AUTH", address.password}).status()
                            : Call({"AUTH", address.user, address.password}).status();
  // The server's own words may repeat the password.
  if (absl::IsFailedPrecondition(status)) return {status.code(), "wrong user or password"};
  return status;
}

absl::Status Redis::Await(short events) const {
  using std::chrono::milliseconds;
  const milliseconds patience = std::min(
      timeout_, std::chrono::ceil<milliseconds>(deadline_ - std::chrono::steady_clock::now()));
  if (patience.count() <= 0) return TimedOut();
  pollfd wait = {context_->fd, events};
  const int ready = TEMP_FAILURE_RETRY(poll(&wait, 1, static_cast<int>(patience.count())));
  return ready > 0 ? absl::OkStatus() : TimedOut();
}

absl::Status Redis::Send(absl::string_view bytes) {
  while (!bytes.empty()) {
    KILN_RETURN_IF_ERROR(Await(POLLOUT));
    const ssize_t sent =
        send(context_->fd, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
      return absl::UnavailableError(ErrnoError("cannot send").message());
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return absl::OkStatus();
}

// hiredis only formats and parses here: its own calls would time each read and write afresh.
absl::StatusOr<std::optional<std::string>> Redis::Call(
    std::initializer_list<absl::string_view> command) {
  std::vector<const char*> words;
  std::vector<size_t> sizes;
  for (const absl::string_view word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* formatted = nullptr;
  const auto length = redisFormatCommandArgv(&formatted, static_cast<int>(words.size()),
                                             words.data(), sizes.data());
  const std::unique_ptr<char, void (*)(char*)> request(formatted, redisFreeCommand);
  if (length < 0) return absl::UnavailableError("out of memory");
  KILN_RETURN_IF_ERROR(Send({request.get(), static_cast<size_t>(length)}));

  void* parsed = nullptr;
  while (parsed == nullptr) {
    KILN_RETURN_IF_ERROR(Await(POLLIN));
    if (redisBufferRead(context_.get()) != REDIS_OK ||
        redisGetReplyFromReader(context_.get(), &parsed) != REDIS_OK) {
      return absl::UnavailableError(context_->errstr);
    }
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(parsed),
                                                           freeReplyObject);
  if (reply->type == REDIS_REPLY_NIL) return std::optional<std::string>();
  std::string text = reply->str == nullptr ? "" : std::string(reply->str, reply->len);
  if (reply->type == REDIS_REPLY_ERROR) return absl::FailedPreconditionError(text);
  return std::optional(std::move(text));
}

}  // namespace kiln::cache
