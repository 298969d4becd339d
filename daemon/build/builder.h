#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "daemon/build/caller.h"
#include "daemon/build/counters.h"
#include "daemon/build/keyed_job.h"
#include "daemon/build/tiers.h"
#include "daemon/compiler/compiler.h"

namespace kiln::daemon {

// Returns the right that `caller` gives the job's artifact to room in the store.
cache::Claim ClaimOf(const KeyedJob& keyed, const Caller& caller);

// Fills one miss, from the fleet or else by compiling, and stores the result. It is thread-safe.
class Builder {
 public:
  // `memory` is how long an outcome that the store does not hold is remembered.
  Builder(Tiers& tiers, compiler::Compiler& compiler, Counters& counters,
          std::chrono::milliseconds memory)
      : tiers_(tiers), compiler_(compiler), counters_(counters), memory_(memory) {}

  Outcome Build(const KeyedJob& keyed, const compiler::Identity& identity,
                const cache::Claim& claim);

  // Returns what building this again would only repeat: a source's compile error, or a cubin that
  // the store could not take. A crash or a timeout is never recalled.
  std::optional<Outcome> Recall(const cache::Query& query);

 private:
  struct Memory {
    std::shared_ptr<const Outcome> outcome;
    std::chrono::steady_clock::time_point until;
  };

  Outcome Compile(const KeyedJob& keyed, const compiler::Identity& identity);

  Tiers& tiers_;
  compiler::Compiler& compiler_;
  Counters& counters_;
  const std::chrono::milliseconds memory_;
  LruCache<Memory> unstored_{size_t{32} << 20};
};

}  // namespace kiln::daemon
