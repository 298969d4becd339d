// Every family on any GPU from sm_80 on: all warps copy with cp.async, several stages ahead, and
// multiply with mma.sync.
#pragma once

#include "kernels/families/gemm/padding.cuh"
#include "kernels/families/gemm/sm80/loader.cuh"
#include "kernels/families/gemm/sm80/main_loops.cuh"

namespace kiln::portable {

template <class C>
struct Parameters {
  Arguments args;
};

// Mirrors SharedBytes in kernels/families/gemm/sm80/path.cc.
template <class C>
struct Shared {
  Stage<C> stages[C::kStages];
  Scales<C> scales[C::kInput == Input::kFp8 ? C::kStages : 1];
};

template <class C>
KILN_DEVICE void SumOverK(const Arguments& args, const Tile& tile, int row, int column,
                          Sums<C>& sums) {
  auto& shared = SharedMemory<Shared<C>, C::kSharedBytes>();
  ScaleLoader<C, C::kThreads> scales(args, tile, threadIdx.x);
  constexpr int kAhead = C::kStages - 1;
  int filling = 0;
#pragma unroll 1
  for (int i = -kAhead; i < tile.k_blocks; ++i) {
    // Block i has landed, and every warp is done with block i - 1, whose stage fills next.
    WaitForCopies<kAhead - 1>();
    __syncthreads();
    if (i + kAhead < tile.k_blocks) {
      const int k_block = tile.first_k_block + i + kAhead;
      Stage<C>& stage = shared.stages[filling];
      LoadOperand<C>(stage.a, args.a, tile.a_batch, tile.row, tile.rows, k_block);
      LoadOperand<C>(stage.b, args.b, tile.b_batch, tile.column, C::kN - tile.column, k_block);
      if constexpr (C::kInput == Input::kFp8) scales.LoadNext(shared.scales[filling]);
    }
    CommitCopies();
    filling = filling == kAhead ? 0 : filling + 1;
    if (i < 0) continue;
    if constexpr (C::kInput == Input::kFp8) {
      MultiplyScaled<C>(shared.stages[filling], shared.scales[filling], row, column, sums);
    } else {
      Multiply<C>(shared.stages[filling], row, column, sums);
    }
  }
}

template <class C>
KILN_DEVICE void Gemm(const Parameters<C>& parameters) {
  const Arguments& args = parameters.args;
  const int row = Warp() / C::kWarpsN * (C::kTileM / C::kWarpsM);
  const int column = Warp() % C::kWarpsN * (C::kTileN / C::kWarpsN);
  WaitForPredecessor();
  LetSuccessorStart();
  ZeroPadding<C>(args, Warp(), C::kThreads / 32);
  Scheduler<C> scheduler(args, blockIdx.x, gridDim.x);
  for (Tile tile; scheduler.Next(tile);) {
    const OutputTile<C> output(args, tile.d_batch, tile.row, tile.rows, tile.column);
    Sums<C> sums = {};
    if constexpr (C::kAccumulate) output.LoadC(sums, row, column);
    SumOverK<C>(args, tile, row, column, sums);
    output.Store(sums, row, column);
  }
}

}  // namespace kiln::portable
