// A consumer warp's walk along K.
#pragma once

#include "kernels/families/gemm/sm90/fp8_loop.cuh"

namespace kiln::hopper {

// One batch stays in flight, so a stage goes back one turn late.
template <class C>
KILN_DEVICE void MultiplyBf16(StageReader<C>& stages, int k_blocks,
                              typename Geometry<C>::Sums& sums) {
  int in_use = -1;
  wgmma::Pin(sums.values[0]);
#pragma unroll 1
  do {
    const int stage = stages.Await();
    wgmma::Begin();
#pragma unroll
    for (int step = 0; step < wgmma::kStepsPerLine; ++step) {
      C::AddStep(sums.values[0], stages.Left(stage).Step(step), stages.Right(stage).Step(step));
    }
    wgmma::Commit();
    wgmma::Wait<1>();
    if (in_use >= 0) stages.Release(in_use);
    in_use = stage;
  } while (--k_blocks > 0);
  wgmma::Wait<0>();
  stages.Release(in_use);
  wgmma::Pin(sums.values[0]);
}

// Each batch ends before the next load, because wgmma reads `left` from registers while it runs.
template <class C>
KILN_DEVICE void MultiplyTf32(StageReader<C>& stages, int k_blocks,
                              typename Geometry<C>::Sums& sums) {
  static_assert(!C::kSwap);
  constexpr int kSteps = 2 * wgmma::kStepsPerLine;
  wgmma::Pin(sums.values[0]);
#pragma unroll 1
  do {
    const int stage = stages.Await();
    u32 left[kSteps][4];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      stages.shared.stages[stage].a.LoadLeftAsTf32(stages.row, step, left[step], sums.squares[0]);
    }
    wgmma::Begin();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      C::AddStep(sums.values[0], left[step], stages.Right(stage).Step(step));
    }
    wgmma::Commit();
    stages.LookAhead();
    wgmma::Wait<0>();
    stages.Release(stage);
  } while (--k_blocks > 0);
  wgmma::Pin(sums.values[0]);
}

// Adds the product of the next `k_blocks` stages to `sums`.
template <class C>
KILN_DEVICE void Multiply(StageReader<C>& stages, int k_blocks, typename Geometry<C>::Sums& sums) {
  if constexpr (C::kInput == Input::kBf16) {
    MultiplyBf16(stages, k_blocks, sums);
  } else if constexpr (C::kInput == Input::kTf32) {
    MultiplyTf32(stages, k_blocks, sums);
  } else {
    Fp8Loop<C>(stages, sums).Run(k_blocks);
  }
}

}  // namespace kiln::hopper
