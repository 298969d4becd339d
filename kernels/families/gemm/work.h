#pragma once

#include <cstdint>

#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels {

// How one M divides under one candidate, with its rows spread evenly over the groups. The cost
// models are written in these terms.
struct Workload {
  Workload(const Problem& problem, const Candidate& candidate, int64_t m);

  int64_t group_rows;  // Rows that meet one weight matrix.
  int64_t tiles;
  int64_t k_blocks;

  // The least that memory must move.
  double weight_bytes;
  double activation_bytes;
  double output_bytes;
};

}  // namespace kiln::kernels
