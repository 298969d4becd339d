#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cache/artifact_key.h"
#include "cache/redis.h"
#include "kiln/v1/artifact.pb.h"

namespace kiln::cache {

// This is the fleet's shared tier. The server is not trusted: entries carry an HMAC of their name
// and content, and whatever goes wrong there ends in a local build. It is thread-safe.
class Remote {
 public:
  struct Options {
    RedisAddress address;
    std::string secret;
    // This is the longest that the server may be silent. See Redis::kTimeoutsPerExchange.
    std::chrono::milliseconds timeout{250};
    // This is how long a lease lasts unless it is renewed.
    std::chrono::milliseconds lease{20'000};
    // This is how long the server is left alone after it has not answered.
    std::chrono::milliseconds pause{10'000};
  };

  explicit Remote(Options options) : options_(std::move(options)) {}

  // Returns the fleet's artifact, and waits for it if another node holds the lease. Failing that,
  // it publishes and returns what `build` does.
  absl::StatusOr<v1::Artifact> GetOrBuild(const Query& query,
                                          absl::FunctionRef<absl::StatusOr<v1::Artifact>()> build);

  // These are the same in steps, for a build that runs elsewhere and may take long. Trouble means
  // that there is no entry and that nobody else holds the lease.
  std::optional<v1::Artifact> Get(const Query& query,
                                  absl::FunctionRef<bool(const v1::Artifact&)> wanted);
  bool TakeLease(const Query& query, const std::string& token);
  bool IsLeased(const Query& query);
  void RenewLease(const Query& query, const std::string& token);
  void AwaitRelease(const Query& query, absl::FunctionRef<bool()> give_up);
  // Publishes `built` first, unless it is null.
  void Release(const Query& query, const std::string& token, const v1::Artifact* built);

  // Makes an exchange only to bring Problem() up to date.
  void Ping();
  // Returns why the last exchange or the last attempt to publish failed, or nothing if neither did.
  std::string Problem();
  int64_t hits() const { return hits_; }
  int64_t errors() const { return errors_; }
  int64_t rejections() const { return rejections_; }

 private:
  // Runs `exchange` on a new connection, unless a recent silence has opened the circuit breaker. A
  // refusal leaves it closed: it came quickly, and the next command may well be served.
  void Talk(absl::FunctionRef<absl::Status(Redis&)> exchange);
  // Nothing means that the build falls to us.
  absl::StatusOr<std::optional<v1::Artifact>> AwaitEntryOrLease(Redis& redis, const Query& query,
                                                                const std::string& token);
  // An entry that fails authentication is counted, unless `rejected` says that it already was.
  absl::StatusOr<std::optional<v1::Artifact>> ReadEntry(Redis& redis, const Query& query,
                                                        bool& rejected);
  absl::StatusOr<bool> TrySetLease(Redis& redis, const Query& query,
                                   const std::string& token) const;
  absl::Status Publish(Redis& redis, const Query& query, const std::string& value);
  std::optional<v1::Artifact> Authenticate(const Query& query, absl::string_view value) const;
  std::string Mac(const Query& query, absl::string_view packed) const;

  const Options options_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point paused_until_ ABSL_GUARDED_BY(mutex_);
  std::string problem_ ABSL_GUARDED_BY(mutex_);
  std::string write_problem_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int64_t> hits_ = 0;
  std::atomic<int64_t> errors_ = 0;
  std::atomic<int64_t> rejections_ = 0;
};

}  // namespace kiln::cache
