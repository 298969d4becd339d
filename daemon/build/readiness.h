#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

#include "absl/status/status.h"
#include "daemon/build/provider.h"
#include "daemon/build/tiers.h"

namespace kiln::daemon {

// Decides whether a miss could be compiled now. A compiler that is installed may still fail, and a
// failed compile may be its source's fault, so after any failure a probe settles it. It is
// thread-safe.
class Readiness {
 public:
  Readiness(Tiers& tiers, compiler::Compiler& compiler, Provider& provider)
      : tiers_(tiers), compiler_(compiler), provider_(provider) {}

  // Returns OK or why not, and waits for no compile. A node that has never had a compiler is meant
  // to serve from bundles, and is ready if it has one.
  absl::Status Check();

 private:
  void FollowProbes();

  Tiers& tiers_;
  compiler::Compiler& compiler_;
  Provider& provider_;

  std::mutex mutex_;  // Guards the members below.
  bool had_compiler_ = false;
  int64_t failures_probed_ = 0;
  FutureOutcome probe_;
  absl::Status last_probe_;
  std::chrono::steady_clock::time_point next_probe_;
};

}  // namespace kiln::daemon
