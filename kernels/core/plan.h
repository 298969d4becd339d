#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/problem.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::kernels {

// What to compile. `prefix` holds the includes and is the same for many kernels, so it can be
// precompiled; the translation unit is `prefix` followed by `body`.
struct KernelSource {
  std::string label;
  std::string prefix;
  std::string body;
  std::string entry;
  int effort = 0;  // Grows with the time that it takes to compile, from 0 to a few hundred.
};

// Which kernel runs each M of one problem.
struct Plan {
  struct Segment {
    int64_t first_m;
    int64_t last_m;
    int variant;  // Index into `variants`.
    int source;   // Index into `sources`.
  };

  // Requires 0 <= m <= kMaxM.
  const Segment& SegmentFor(int64_t m) const;

  std::vector<Segment> segments;  // Ascending; covers 0 to kMaxM.
  std::vector<v1::Variant> variants;
  std::vector<KernelSource> sources;
};

// The shipped cost model that prices `problem`. A calibration replaces its coefficients.
v1::CostModel DefaultCostModel(const Problem& problem);

// Every shipped cost model.
std::vector<v1::CostModel> DefaultCostModels();

// A pure function that takes milliseconds, so worth remembering. `model` has the features of
// DefaultCostModel(problem). Fails only on a bad `force_tile`, with the valid names.
absl::StatusOr<Plan> MakePlan(const Problem& problem, const v1::CostModel& model);

// The candidates that a plan weighs for this M, cheapest first.
std::vector<v1::ExplainResponse::Candidate> RankCandidates(const Problem& problem, int64_t m,
                                                           const v1::CostModel& model);

}  // namespace kiln::kernels
