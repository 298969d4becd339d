#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "daemon/compiler/compiler.h"
#include "daemon/counters.h"
#include "daemon/order.h"
#include "daemon/tiers.h"

namespace kiln::daemon {

// Fills one miss, from the fleet or else by compiling, and stores the result. Thread-safe.
class Builder {
 public:
  using Outcome = absl::StatusOr<v1::Artifact>;

  // `memory` is how long an outcome that the store does not hold is remembered.
  Builder(Tiers& tiers, compiler::Compiler& compiler, Counters& counters,
          std::chrono::milliseconds memory)
      : tiers_(tiers), compiler_(compiler), counters_(counters), memory_(memory) {}

  Outcome Build(const Order& order, const compiler::Identity& identity);

  // What building this again would only repeat: a source's compile error, or a cubin that a full
  // disk could not take. Never a crash or a timeout.
  std::optional<Outcome> Recall(const cache::Query& query);

 private:
  struct Memory {
    std::shared_ptr<const Outcome> outcome;
    std::chrono::steady_clock::time_point until;
  };

  Outcome Compile(const Order& order, const compiler::Identity& identity);

  Tiers& tiers_;
  compiler::Compiler& compiler_;
  Counters& counters_;
  const std::chrono::milliseconds memory_;
  LruCache<Memory> unstored_{size_t{32} << 20};
};

}  // namespace kiln::daemon
