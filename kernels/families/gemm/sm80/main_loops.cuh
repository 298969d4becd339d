// A warp's product over one stage, with mma.sync. The warp's part starts at (`row`, `column`).
#pragma once

#include "kernels/device/ptx/mma.cuh"
#include "kernels/families/gemm/sm80/loader.cuh"

namespace kiln::gemm::sm80 {

template <class C>
struct Bf16Loop {
  using Sums = WarpSums<C>;

  KILN_DEVICE static void Multiply(const Shared<C>& shared, int stage, int row, int column,
                                   Sums& sums) {
    const Stage<C>& operands = shared.stages[stage];
#pragma unroll
    for (int step = 0; step < kStepsPerSmemRow; ++step) {
      u32 right[Sums::kFragments / 2][4];
#pragma unroll
      for (int i = 0; i < Sums::kFragments / 2; ++i) {
        operands.b.LoadRight(column + 16 * i, step, right[i]);
      }
#pragma unroll
      for (int strip = 0; strip < Sums::kStrips; ++strip) {
        u32 left[4];
        operands.a.LoadLeft(row + 16 * strip, step, left);
#pragma unroll
        for (int i = 0; i < Sums::kFragments; ++i) {
          mma::AddBf16(&sums.values[strip][4 * i], left, &right[i / 2][i % 2 * 2]);
        }
      }
    }
  }
};

// Each k-block has its own scales, so its product is formed apart, a strip at a time.
template <class C>
struct Fp8Loop {
  using Sums = WarpSums<C>;
  static constexpr int kFragments = Sums::kFragments;
  static_assert(Scales<C>::kSpan % (8 * kFragments) == 0, "a warp's columns share one scale");

  KILN_DEVICE static void Multiply(const Shared<C>& shared, int stage, int row, int column,
                                   Sums& sums) {
    const Stage<C>& operands = shared.stages[stage];
    const Scales<C>& scales = shared.extras[stage];
    u32 right[kStepsPerSmemRow][kFragments / 2][4];
#pragma unroll
    for (int step = 0; step < kStepsPerSmemRow; ++step) {
#pragma unroll
      for (int i = 0; i < kFragments / 2; ++i) {
        operands.b.LoadRight(column + 16 * i, step, right[step][i]);
      }
    }
    const float b_scale = scales.b[column / Scales<C>::kSpan];
#pragma unroll
    for (int strip = 0; strip < Sums::kStrips; ++strip) {
      float product[4 * kFragments] = {};
#pragma unroll
      for (int step = 0; step < kStepsPerSmemRow; ++step) {
        u32 left[4];
        operands.a.LoadLeft(row + 16 * strip, step, left);
#pragma unroll
        for (int i = 0; i < kFragments; ++i) {
          mma::AddFp8(&product[4 * i], left, &right[step][i / 2][i % 2 * 2]);
        }
      }
      const float* a_scales = &scales.a[row + 16 * strip + Lane() / 4];
      const float scale[] = {a_scales[0] * b_scale, a_scales[8] * b_scale};
#pragma unroll
      for (int i = 0; i < 4 * kFragments; ++i) {
        sums.values[strip][i] = __fmaf_rn(product[i], scale[i / 2 % 2], sums.values[strip][i]);
      }
    }
  }
};

}  // namespace kiln::gemm::sm80
