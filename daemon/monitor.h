#pragma once

#include <chrono>

#include "absl/status/status.h"
#include "daemon/call_counts.h"
#include "daemon/provider.h"
#include "daemon/tiers.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::daemon {

// The one account of the daemon's state, behind Stats, the health service and Prometheus.
// Thread-safe.
class Monitor {
 public:
  Monitor(Tiers& tiers, compiler::Compiler& compiler, Provider& provider, CallCounts& calls)
      : tiers_(tiers), compiler_(compiler), provider_(provider), calls_(calls) {}

  v1::StatsResponse Stats(const v1::StatsRequest& request);

  // OK if the default back end works or a bundle has come; else why the back end does not.
  absl::Status Readiness();

 private:
  Tiers& tiers_;
  compiler::Compiler& compiler_;
  Provider& provider_;
  CallCounts& calls_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace kiln::daemon
