// HyperConnection on Hopper, on the pipeline of kernels/device/pipeline/sm90.cuh, which gives the
// warps' roles, the barriers and the PDL rule. TMA rounds B to TF32 as it loads it.
#pragma once

#include "kernels/device/pipeline/sm90.cuh"
#include "kernels/families/gemm/sm90/loader.cuh"
#include "kernels/families/hc_prenorm/policies.cuh"

namespace kiln::hc_prenorm::sm90 {

template <class C>
struct MainLoop {
  static_assert(!C::kSwap);
  using Sums = hc_prenorm::Sums<Accumulators<1, C::kTileN>>;

  // Each batch ends before the next load, because wgmma reads `left` from registers while it runs.
  KILN_DEVICE static void Run(const auto& /*args*/, kiln::sm90::WorkTile tile,
                              kiln::sm90::StageReader<C>& stages, Sums& sums) {
    wgmma::Pin(sums.values[0]);
#pragma unroll 1
    do {
      const int stage = stages.Await();
      u32 left[kSteps][4];
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        sums.LoadLeft(stages.shared.stages[stage].a, 0, stages.row, step, left[step]);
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
    } while (--tile.k_blocks > 0);
    wgmma::Pin(sums.values[0]);
  }
};

}  // namespace kiln::hc_prenorm::sm90
