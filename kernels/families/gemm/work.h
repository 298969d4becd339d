#pragma once

#include <cstdint>

#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels::gemm {

// This is how one M divides under one tiling, with its rows spread evenly over the groups. The cost
// models are written in these terms.
struct Work {
  Work(const Matmul& matmul, const Tiling& tiling, int64_t m);

  int64_t group_rows;  // So many rows meet one weight matrix.
  int64_t tiles;
  int64_t k_blocks;

  // Memory must move at least this much.
  double weight_bytes;
  double activation_bytes;
  double output_bytes;
};

}  // namespace kiln::kernels::gemm
