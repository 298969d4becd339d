#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/lru_cache.h"
#include "daemon/frontends/builtin/cost_models.h"
#include "daemon/frontends/builtin/kernel_headers.h"
#include "daemon/frontends/builtin/keyed_plan.h"

namespace kiln::daemon {

// This is what a request key comes to.
struct Resolution {
  v1::RequestKey key;  // It is normalised, and lacks m.
  std::shared_ptr<const kernels::Problem> problem;
  v1::CostModel cost_model;
  std::shared_ptr<const KeyedPlan> plan;
};

// Resolves request keys, remembering recent plans. A plan is remembered under its cost model's
// coefficients too, so a new profile needs no invalidation. It is thread-safe.
class Planner {
 public:
  static constexpr size_t kMaxPlanBytes = size_t{64} << 20;

  Planner(CostModels& cost_models, compiler::Headers headers);

  // Any `trial_coefficients` replace those in force.
  absl::StatusOr<Resolution> Resolve(const v1::RequestKey& key,
                                     absl::Span<const double> trial_coefficients = {});

 private:
  absl::StatusOr<std::shared_ptr<const KeyedPlan>> Recall(const Resolution& resolution,
                                                          compiler::Backend backend);

  CostModels& cost_models_;
  KernelHeaders headers_;
  LruCache<std::shared_ptr<const KeyedPlan>> plans_{kMaxPlanBytes};
  // Each guards the making of the plans whose keys hash to it, so ranks that start together make
  // each plan once.
  std::array<std::mutex, 64> planning_;
};

}  // namespace kiln::daemon
