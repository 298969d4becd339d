#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/family.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::kernels {

// A plan says which kernel runs each M of one problem.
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

// This is a pure function that takes milliseconds, so it is worth remembering. `model` has the
// features of DefaultCostModel(problem). Fails only on a bad `force_tile`, with the valid names.
absl::StatusOr<Plan> MakePlan(const Problem& problem, const v1::CostModel& model);

// Returns the candidates that a plan weighs for this M, cheapest first.
std::vector<v1::ExplainResponse::Candidate> RankCandidates(const Problem& problem, int64_t m,
                                                           const v1::CostModel& model);

}  // namespace kiln::kernels
