// Promotion: how one k-block's FP8 product joins the fp32 sums.
#pragma once

#include "kernels/families/gemm/scales.cuh"

namespace kiln::gemm::sm90 {

// Holds the scales of a lane's share of one instruction, as Accumulators lays that out.
template <class C>
class BlockScales {
 public:
  // The warp starts at (`row`, `column`).
  KILN_DEVICE void Read(const Scales<C>& scales, int row, int column) {
#pragma unroll
    for (int i = 0; i < kOfA; ++i) {
      a_[i] = scales.a[C::kSwap ? i / 2 * 8 + Lane() % 4 * 2 + i % 2 : row + Lane() / 4 + i * 8];
    }
#pragma unroll
    for (int i = 0; i < kOfB; ++i) {
      const int of = C::kSwap ? Min(row + i * 8, C::kTileN - 1) : column + i * kRun;
      b_[i] = scales.b[of / Scales<C>::kSpan];
    }
  }

  KILN_DEVICE void AddScaled(const float (&product)[C::kMmaN / 2], float* sums) const {
#pragma unroll
    for (int i = 0; i < C::kMmaN / 2; ++i) {
      const float scale =
          C::kSwap ? a_[i / 4 * 2 + i % 2] * b_[i / 2 % kOfB] : a_[i / 2 % 2] * b_[i * 2 / kRun];
      sums[i] = __fmaf_rn(product[i], scale, sums[i]);
    }
  }

 private:
  // A run is as many columns of one instruction as share a scale.
  static constexpr int kRun = PowerOfTwoFactor(C::kMmaN, Scales<C>::kSpan);
  static constexpr int kOfA = C::kSwap ? C::kMmaN / 4 : 2;
  static constexpr int kOfB = C::kSwap ? CeilDiv(16, Scales<C>::kSpan) : C::kMmaN / kRun;

  float a_[kOfA];
  float b_[kOfB];
};

}  // namespace kiln::gemm::sm90
