// The shipped coefficients. The Hopper ones are fitted to kernels/calibration/h100.jsonl.xz.
#pragma once

#include <array>

namespace kiln::kernels::gemm {

inline constexpr auto kSm90Fp8Costs = std::to_array<double>(
    {0.856743,  0.264679,  0.224133, 0.551534,  0.203355,  0.0698375, 2.47485,   0.95938,
     0.288057,  0.0680722, 0.217277, 0.0673326, 0.254219,  0.0378776, 0.0546895, 0.418481,
     1.60105,   0.109381,  0.196876, 0.0877606, 0.0818238, 0.0496848, 0.197338,  0.389358,
     0.0588762, 0.453243,  0.206055, 0.325189,  1.42138,   0.054885,  0.0587285, 0.163042});

inline constexpr auto kSm90Bf16Costs = std::to_array<double>(
    {1.13763,   0.239386, 0.156048,  0.453669,  0.180427, 0,         0.581731,  0.962286,
     0.214413,  0,        0.0618862, 0.0506827, 0.27178,  0.03719,   0.0455428, 0,
     1.51903,   0.11104,  0.225385,  0.0788714, 0.134516, 0,         0.379268,  0.122959,
     0.0534431, 0.652082, 0.151814,  0.250267,  1.38098,  0.0366208, 0.0622376, 0.175585});

// Hopper widens FP8 for mma.sync. The cards that use this path mostly do not, so FP8 costs them
// what BF16 does.
inline constexpr auto kSm80Costs = std::to_array<double>(
    {1.82035, 0.648562, 0.369279, 0.273368, 0.887202, 0.259708, 0.589748, 0.756891});

}  // namespace kiln::kernels::gemm
