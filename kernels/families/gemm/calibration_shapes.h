// The shapes that `kiln calibrate` measures unless it is given others.
#pragma once

#include <cstdint>
#include <span>

#include "kiln/v1/family.pb.h"

namespace kiln::kernels::gemm {

using CalibrationShapes = v1::Family::CalibrationShapes;

struct Weights {
  int n;
  int k;
  int groups = 1;
};

CalibrationShapes DescribeShapes(int64_t least_m, int64_t most_m, std::span<const Weights> training,
                                 std::span<const Weights> held_out);

CalibrationShapes DenseShapes();
CalibrationShapes ExpertShapes(int64_t least_m, int64_t most_m);

}  // namespace kiln::kernels::gemm
