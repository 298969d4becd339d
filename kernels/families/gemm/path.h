#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/strings/string_view.h"
#include "kernels/core/plan.h"
#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels {

// The host side of one kernel template. Each serves every family.
struct PathTraits {
  absl::string_view name;

  // Every candidate that computes `problem` rightly within the arch's shared memory and registers.
  std::vector<Candidate> (*candidates)(const Problem& problem);
  KernelSource (*source)(const Problem& problem, const Candidate& candidate);
  v1::Recipe (*recipe)(const Problem& problem, const Candidate& candidate);

  // A launch takes about the dot product of its features with the model's coefficients.
  std::span<const char* const> feature_names;
  // Empty if the candidate is plainly no use at this M.
  std::vector<double> (*features)(const Problem& problem, const Candidate& candidate, int64_t m);
};

const PathTraits& WgmmaPath();
const PathTraits& MmaPath();

}  // namespace kiln::kernels
