#include "cache/remote.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <random>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "cache/packing.h"

namespace kiln::cache {
namespace {

constexpr size_t kMacBytes = 32;
constexpr std::chrono::milliseconds kLeasePoll(20);
constexpr absl::string_view kEntrySeconds = "2592000";  // That is 30 days.

std::string EntryName(const Query& query) {
  return absl::StrCat("kiln:1:entry:", query.source_key, ":", query.compiler_build);
}

std::string LeaseName(const Query& query) {
  return absl::StrCat("kiln:1:lease:", query.source_key, ":", query.compiler_build);
}

absl::Status ReleaseLease(Redis& redis, const Query& query, const std::string& token) {
  // This is not atomic, but losing the race costs at most one more compile.
  KILN_ASSIGN_OR_RETURN(const auto holder, redis.Call({"GET", LeaseName(query)}));
  return holder == token ? redis.Call({"DEL", LeaseName(query)}).status() : absl::OkStatus();
}

}  // namespace

std::string Remote::Mac(const Query& query, absl::string_view packed) const {
  const std::string message = absl::StrCat(EntryName(query), "\n", packed);
  std::string mac(kMacBytes, '\0');
  HMAC(EVP_sha256(), options_.secret.data(), static_cast<int>(options_.secret.size()),
       reinterpret_cast<const unsigned char*>(message.data()), message.size(),
       reinterpret_cast<unsigned char*>(mac.data()), nullptr);
  return mac;
}

std::optional<v1::Artifact> Remote::Authenticate(const Query& query,
                                                 absl::string_view value) const {
  if (value.size() < kMacBytes) return std::nullopt;
  const absl::string_view packed = value.substr(kMacBytes);
  if (CRYPTO_memcmp(value.data(), Mac(query, packed).data(), kMacBytes) != 0) return std::nullopt;
  absl::StatusOr<v1::Artifact> artifact = Unpack(packed, query.source_key);
  if (!artifact.ok()) return std::nullopt;
  return *std::move(artifact);
}

void Remote::Talk(absl::FunctionRef<absl::Status(Redis&)> exchange) {
  std::unique_lock lock(mutex_);
  if (std::chrono::steady_clock::now() < paused_until_) return;
  lock.unlock();
  absl::StatusOr<Redis> redis = Redis::Connect(options_.address, options_.timeout);
  const absl::Status status = redis.ok() ? exchange(*redis) : redis.status();
  lock.lock();
  problem_.clear();
  if (status.ok()) return;
  ++errors_;
  const bool refused = absl::IsFailedPrecondition(status);
  if (!refused) paused_until_ = std::chrono::steady_clock::now() + options_.pause;
  problem_ = absl::StrCat("the fleet cache ", refused ? "refuses" : "does not answer", " (",
                          status.message(), "): check --remote and its server");
  lock.unlock();
  log::Warning("remote_failed", {{"cause", status.message()}});
}

absl::Status Remote::Publish(Redis& redis, const Query& query, const std::string& value) {
  absl::Status status = redis.Call({"SET", EntryName(query), value, "EX", kEntrySeconds}).status();
  const std::lock_guard lock(mutex_);
  if (status.ok()) write_problem_.clear();
  if (absl::IsFailedPrecondition(status)) {
    write_problem_ = absl::StrCat("the fleet cache takes no new entries (", status.message(),
                                  "): its server is full or read-only");
  }
  return status;
}

absl::StatusOr<std::optional<v1::Artifact>> Remote::ReadEntry(Redis& redis, const Query& query,
                                                              bool& rejected) {
  KILN_ASSIGN_OR_RETURN(const auto value, redis.Call({"GETRANGE", EntryName(query), "0",
                                                      absl::StrCat(kMaxArtifactBytes)}));
  if (!value || value->empty()) return std::optional<v1::Artifact>();
  std::optional<v1::Artifact> artifact = Authenticate(query, *value);
  if (!artifact && !std::exchange(rejected, true)) {
    ++rejections_;
    log::Warning("remote_entry_rejected", {{"source_key", query.source_key}});
  }
  return artifact;
}

absl::StatusOr<bool> Remote::TrySetLease(Redis& redis, const Query& query,
                                         const std::string& token) const {
  const auto granted = redis.Call(
      {"SET", LeaseName(query), token, "NX", "PX", absl::StrCat(options_.lease.count())});
  // A server that is full or read-only gives nobody a lease, so nobody waits.
  if (absl::IsFailedPrecondition(granted.status())) return true;
  KILN_RETURN_IF_ERROR(granted.status());
  return granted->has_value();
}

absl::StatusOr<std::optional<v1::Artifact>> Remote::AwaitEntryOrLease(Redis& redis,
                                                                      const Query& query,
                                                                      const std::string& token) {
  const auto deadline = std::chrono::steady_clock::now() + options_.lease;
  bool leased = false;
  bool rejected = false;
  for (;;) {
    // Look again after winning the lease: its last holder may have published just before.
    KILN_ASSIGN_OR_RETURN(auto artifact, ReadEntry(redis, query, rejected));
    if (artifact && leased) ReleaseLease(redis, query, token).IgnoreError();  // It also expires.
    if (artifact || leased || std::chrono::steady_clock::now() > deadline) return artifact;
    KILN_ASSIGN_OR_RETURN(leased, TrySetLease(redis, query, token));
    if (leased) continue;
    std::this_thread::sleep_for(kLeasePoll);
    redis.BeginExchange();
  }
}

absl::StatusOr<v1::Artifact> Remote::GetOrBuild(
    const Query& query, absl::FunctionRef<absl::StatusOr<v1::Artifact>()> build) {
  std::random_device random;
  const std::string token = absl::StrCat(random(), "-", random());
  std::optional<v1::Artifact> shared;
  Talk([&](Redis& redis) {
    KILN_ASSIGN_OR_RETURN(shared, AwaitEntryOrLease(redis, query, token));
    return absl::OkStatus();
  });
  if (shared) {
    ++hits_;
    return *std::move(shared);
  }
  absl::StatusOr<v1::Artifact> built = build();
  Release(query, token, built.ok() ? &*built : nullptr);
  return built;
}

std::optional<v1::Artifact> Remote::Get(const Query& query,
                                        absl::FunctionRef<bool(const v1::Artifact&)> wanted) {
  std::optional<v1::Artifact> shared;
  Talk([&](Redis& redis) {
    bool rejected = false;
    KILN_ASSIGN_OR_RETURN(shared, ReadEntry(redis, query, rejected));
    return absl::OkStatus();
  });
  if (!shared || !wanted(*shared)) return std::nullopt;
  ++hits_;
  return shared;
}

bool Remote::TakeLease(const Query& query, const std::string& token) {
  bool ours = true;
  Talk([&](Redis& redis) {
    KILN_ASSIGN_OR_RETURN(ours, TrySetLease(redis, query, token));
    return absl::OkStatus();
  });
  return ours;
}

bool Remote::IsLeased(const Query& query) {
  std::optional<std::string> holder;
  Talk([&](Redis& redis) {
    KILN_ASSIGN_OR_RETURN(holder, redis.Call({"GET", LeaseName(query)}));
    return absl::OkStatus();
  });
  return holder.has_value();
}

void Remote::RenewLease(const Query& query, const std::string& token) {
  Talk([&](Redis& redis) {
    KILN_ASSIGN_OR_RETURN(const auto holder, redis.Call({"GET", LeaseName(query)}));
    if (holder != token) return absl::OkStatus();
    return redis.Call({"PEXPIRE", LeaseName(query), absl::StrCat(options_.lease.count())}).status();
  });
}

void Remote::AwaitRelease(const Query& query, absl::FunctionRef<bool()> give_up) {
  Talk([&](Redis& redis) {
    for (;;) {
      std::this_thread::sleep_for(kLeasePoll);
      redis.BeginExchange();
      KILN_ASSIGN_OR_RETURN(const auto holder, redis.Call({"GET", LeaseName(query)}));
      if (!holder || give_up()) return absl::OkStatus();
    }
  });
}

void Remote::Release(const Query& query, const std::string& token, const v1::Artifact* built) {
  std::string value;
  if (built != nullptr) {
    const std::string packed = Pack(*built);
    value = Mac(query, packed) + packed;
  }
  Talk([&](Redis& redis) {
    absl::Status published = built != nullptr ? Publish(redis, query, value) : absl::OkStatus();
    // After a silence, the next reply on this connection might be the late one.
    if (!absl::IsUnavailable(published)) published.Update(ReleaseLease(redis, query, token));
    return published;
  });
}

void Remote::Ping() {
  Talk([](Redis& redis) { return redis.Call({"PING"}).status(); });
}

std::string Remote::Problem() {
  const std::lock_guard lock(mutex_);
  const bool paused = std::chrono::steady_clock::now() < paused_until_;
  return paused || write_problem_.empty() ? problem_ : write_problem_;
}

}  // namespace kiln::cache
