#pragma once

#include <chrono>

#include "daemon/build/provider.h"
#include "daemon/build/readiness.h"
#include "daemon/build/tiers.h"
#include "daemon/frontends/commands/commands.h"
#include "daemon/rpc/call_counts.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::daemon {

// This is the one account of the daemon's state, behind Stats, the health service and Prometheus.
// It is thread-safe.
class Monitor {
 public:
  Monitor(Tiers& tiers, compiler::Compiler& compiler, Provider& provider,
          commands::Commands& commands, CallCounts& calls)
      : tiers_(tiers),
        compiler_(compiler),
        provider_(provider),
        commands_(commands),
        calls_(calls),
        readiness_(tiers, compiler, provider) {}

  v1::StatsResponse Stats(const v1::StatsRequest& request, const Caller& caller = {});

  Readiness& readiness() { return readiness_; }

 private:
  Tiers& tiers_;
  compiler::Compiler& compiler_;
  Provider& provider_;
  commands::Commands& commands_;
  CallCounts& calls_;
  Readiness readiness_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace kiln::daemon
