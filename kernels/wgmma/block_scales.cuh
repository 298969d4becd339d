// Promotion: how one k-block's FP8 product joins the fp32 sums.
#pragma once

#include "kernels/device/scales.cuh"

namespace kiln::hopper {

// The scales of a lane's share of one instruction, whose warp starts at (`row`, `column`).
template <class C>
class BlockScales {
 public:
  KILN_DEVICE BlockScales(const Scales<C>& scales, int row, int column) {
#pragma unroll
    for (int i = 0; i < kRuns * 2; ++i) {
      const int a = C::kSwap ? i / 2 * 8 + Lane() % 4 * 2 + i % 2 : row + Lane() / 4 + i % 2 * 8;
      const int b = C::kSwap ? row : column + i / 2 * kRun;
      values_[i] = scales.a[a] * scales.b[b / Scales<C>::kSpan];
    }
  }

  KILN_DEVICE void AddScaled(const float (&product)[C::kMmaN / 2], float* sums) const {
#pragma unroll
    for (int i = 0; i < C::kMmaN / 2; ++i) {
      const float scale = values_[i * 2 / kRun * 2 + (C::kSwap ? i : i / 2) % 2];
      sums[i] = __fmaf_rn(product[i], scale, sums[i]);
    }
  }

 private:
  // A lane needs two scales for each run of this many columns.
  static constexpr int kRun = C::kSwap ? 8 : PowerOfTwoFactor(C::kMmaN, Scales<C>::kSpan);
  static constexpr int kRuns = C::kMmaN / kRun;

  float values_[kRuns * 2];
};

}  // namespace kiln::hopper
