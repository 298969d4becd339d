#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "daemon/build/caller.h"
#include "daemon/build/tiers.h"
#include "daemon/frontends/commands/leases.h"
#include "kiln/v1/admin.pb.h"
#include "kiln/v1/commands.pb.h"

namespace kiln::commands {

// This is the front end for other JITs, whose clients compile with their own toolchains. The calls
// are described in commands.proto. It is thread-safe.
class Commands {
 public:
  using Caller = daemon::Caller;

  Commands(daemon::Tiers& tiers, const Leases::Options& options)
      : tiers_(tiers), leases_(options) {}

  absl::StatusOr<v1::AcquireResponse> Acquire(const v1::AcquireRequest& request,
                                              const Caller& caller);
  absl::Status Accept(const v1::AcceptRequest& request, const Caller& caller);
  v1::RenewResponse Renew(const v1::RenewRequest& request, const Caller& caller);
  absl::Status Finish(const v1::FinishRequest& request, const Caller& caller);
  absl::StatusOr<v1::RecordsResponse> Records(const v1::RecordsRequest& request,
                                              const Caller& caller);

  void AddTo(v1::StatsResponse& stats);

 private:
  class Search;

  daemon::Tiers& tiers_;
  Leases leases_;
  std::atomic<int64_t> built_ = 0;
  std::atomic<int64_t> hits_ = 0;
  std::atomic<int64_t> microseconds_saved_ = 0;
};

}  // namespace kiln::commands
