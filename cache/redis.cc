#include "cache/redis.h"

#include <hiredis/hiredis.h>

#include <cerrno>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/status_macros.h"

namespace kiln::cache {
namespace {

using Halves = std::pair<absl::string_view, absl::string_view>;

absl::Status BadUrl(absl::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(
      "the remote's URL ", cause,
      "; write redis://[[user]:password@]host[:port][/database] or unix:///path/to/socket"));
}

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
    address.user = std::string{login.first};
    address.password = std::string{login.second};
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

Redis::Redis(redisContext* context) : context_(context, redisFree) {}

absl::StatusOr<Redis> Redis::Connect(const RedisAddress& address,
                                     std::chrono::milliseconds timeout) {
  const timeval limit = absl::ToTimeval(absl::FromChrono(timeout));
  Redis redis(address.unix_socket.empty()
                  ? redisConnectWithTimeout(address.host.c_str(), address.port, limit)
                  : redisConnectUnixWithTimeout(address.unix_socket.c_str(), limit));
  redisContext* context = redis.context_.get();
  if (context == nullptr) return absl::ResourceExhaustedError("out of memory");
  if (context->err != 0 || redisSetTimeout(context, limit) != REDIS_OK) {
    return absl::UnavailableError(context->errstr);
  }
  if (!address.user.empty()) {
    KILN_RETURN_IF_ERROR(redis.Call({"AUTH", address.user, address.password}).status());
  } else if (!address.password.empty()) {
    KILN_RETURN_IF_ERROR(redis.Call({"AUTH", address.password}).status());
  }
  if (address.database != 0) {
    KILN_RETURN_IF_ERROR(redis.Call({"SELECT", absl::StrCat(address.database)}).status());
  }
  return redis;
}

absl::StatusOr<std::optional<std::string>> Redis::Call(
    std::initializer_list<absl::string_view> command) {
  std::vector<const char*> words;
  std::vector<size_t> sizes;
  for (const absl::string_view word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(
      static_cast<redisReply*>(redisCommandArgv(context_.get(), static_cast<int>(words.size()),
                                                words.data(), sizes.data())),
      freeReplyObject);
  if (reply == nullptr) {
    const bool timed_out = context_->err == REDIS_ERR_IO && errno == EAGAIN;
    return absl::UnavailableError(timed_out ? "timed out" : context_->errstr);
  }
  if (reply->type == REDIS_REPLY_NIL) return std::optional<std::string>();
  std::string text = reply->str == nullptr ? "" : std::string(reply->str, reply->len);
  if (reply->type == REDIS_REPLY_ERROR) return absl::UnavailableError(text);
  return std::optional(std::move(text));
}

}  // namespace kiln::cache
