#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/lru_cache.h"
#include "daemon/cost_models.h"
#include "daemon/order.h"
#include "kernels/plan.h"

namespace kiln::daemon {

// A plan with the keys of its cubins, so that a hit hashes no source.
struct KeyedPlan {
  kernels::Plan plan;
  std::vector<std::shared_ptr<const Order>> orders;  // One for each of `plan.sources`.
  // A launch has asked for one of its kernels, and the rest have been started.
  mutable std::atomic<bool> launched = false;
};

// What a request key comes to.
struct Resolution {
  v1::RequestKey key;  // Normalised, without m.
  kernels::Problem problem;
  v1::CostModel cost_model;
  std::shared_ptr<const KeyedPlan> keyed;
};

// Resolves request keys, remembering recent plans. A plan is remembered under its cost model's
// coefficients too, so a new profile needs no invalidation. Thread-safe.
class Planner {
 public:
  Planner(CostModels& cost_models, compiler::Headers headers);

  // Any `trial_coefficients` stand in for those in force.
  absl::StatusOr<Resolution> Resolve(const v1::RequestKey& key,
                                     absl::Span<const double> trial_coefficients = {});

  const std::string& headers_digest() const { return headers_digest_; }

 private:
  absl::StatusOr<std::shared_ptr<const KeyedPlan>> Recall(const Resolution& resolution,
                                                          compiler::Backend backend);

  CostModels& cost_models_;
  const std::shared_ptr<const compiler::Headers> headers_;
  const std::string headers_digest_;
  LruCache<std::shared_ptr<const KeyedPlan>> plans_{size_t{24} << 20};
  // By the hash of a plan's key: ranks that start together make each plan once.
  std::array<std::mutex, 64> planning_;
};

// The embedded device headers. A file under `overrides`, unless that is empty, replaces the header
// of the same name.
absl::StatusOr<compiler::Headers> LoadKernelHeaders(const std::string& overrides);

}  // namespace kiln::daemon
