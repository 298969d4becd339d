// The BF16 main loop, in which wgmma adds straight to the sums.
#pragma once

#include "kernels/families/gemm/sm90/boxes.cuh"

namespace kiln::gemm::sm90 {

template <class C>
struct Bf16Loop {
  using Sums = Accumulators<1, kRightRows<C>>;

  // One batch of instructions stays in flight, so a stage goes back one turn late.
  KILN_DEVICE static void Run(const auto& /*args*/, WorkTile tile, StageReader<C>& stages,
                              Sums& sums) {
    int in_use = -1;
    wgmma::Pin(sums.values[0]);
#pragma unroll 1
    do {
      const int stage = stages.Await();
      wgmma::Begin();
#pragma unroll
      for (int step = 0; step < kStepsPerSmemRow; ++step) {
        C::AddStep(sums.values[0], stages.Left(stage).Step(step), stages.Right(stage).Step(step));
      }
      wgmma::Commit();
      wgmma::Wait<1>();
      if (in_use >= 0) stages.Release(in_use);
      in_use = stage;
    } while (--tile.k_blocks > 0);
    wgmma::Wait<0>();
    stages.Release(in_use);
    wgmma::Pin(sums.values[0]);
  }
};

}  // namespace kiln::gemm::sm90
