#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "daemon/build/tiers.h"
#include "kernels/core/family.h"
#include "kiln/v1/calibration.pb.h"

namespace kiln::daemon {

// Chooses between a card's calibration profile and the shipped cost model, and keeps the profiles.
// A stored profile goes before one in a `--bundle` file. It is thread-safe.
class CostModels {
 public:
  explicit CostModels(Tiers& tiers) : tiers_(tiers) {}

  // Returns the shipped model, unless exactly this card has a profile with the same features.
  v1::CostModel For(const kernels::Problem& problem, const std::string& gpu_model);

  // The Calibration service describes these.
  absl::StatusOr<v1::ApplyProfilesResponse> Apply(const v1::ApplyProfilesRequest& request);
  absl::StatusOr<v1::ListProfilesResponse> List();
  absl::StatusOr<v1::RemoveProfilesResponse> Remove(const v1::RemoveProfilesRequest& request);

 private:
  Tiers& tiers_;
};

// Returns OK if `model` can take the place of the shipped one of its name.
absl::Status CheckProfile(const v1::CostModel& model);

inline constexpr size_t kMaxGpuModelBytes = 256;

}  // namespace kiln::daemon
